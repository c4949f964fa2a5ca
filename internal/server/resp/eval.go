package resp

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"

	"github.com/paygrid/paygrid/internal/base/pan"
	"github.com/paygrid/paygrid/internal/server/resp/script"
)

// A scripting says what a session that runs a script's commands may do.
type scripting struct{ active, readOnly bool }

func eval(byDigest, readOnly bool) func(*session, []string) error {
	return func(s *session, args []string) error {
		count, err := parseInteger(args[1])
		switch {
		case err != nil:
			return err
		case count < 0:
			return replyError("ERR Number of keys can't be negative")
		case count > int64(len(args)-2):
			return replyError("ERR Number of keys can't be greater than number of args")
		}
		if err := s.caller.Pace(s.ctx); err != nil {
			return err
		}
		var program *script.Program
		if byDigest {
			program, err = s.findScript(strings.ToLower(args[0]))
		} else {
			program, err = s.learnScript(args[0])
		}
		if err != nil {
			return err
		}
		return s.transact(nil, func(inner *session) error {
			return inner.view.doom(inner.runScript(program, args[2:2+count], args[2+count:], readOnly))
		})
	}
}

// runScript leaves in the view what a script wrote before it raised an error, as Redis does. One that
// passes a bound fails the transaction.
func (s *session) runScript(program *script.Program, keys, args []string, readOnly bool) error {
	for _, key := range keys {
		if err := s.view.onSlot(s.locate(key)); err != nil {
			return err
		}
	}
	outer, called := s.view.session, s.within(s.view, false)
	called.scripting = scripting{true, readOnly}
	borrowed := 0
	defer func() { outer.permit.Add(-borrowed) }()
	reply, err := program.Run(s.ctx, script.Call{
		Keys: keys, Args: args, RESP3: s.out.resp3, Limit: s.ScriptLimit, Long: s.longScripts,
		Do: func(args []string, resp3 bool) ([]byte, error) {
			called.out = replies{resp3: resp3}
			err := called.step(args)
			return called.out.buffer, err
		},
		Room: func(bytes int) error {
			err := outer.permit.Take(s.ctx, bytes)
			if err == nil {
				borrowed += bytes
			}
			return err
		},
		Log: func(level slog.Level, message string) {
			s.Logger.Log(s.ctx, level, "a Redis script logs", "token", s.caller.Name, "text", pan.Mask(message))
		},
	})
	if err != nil && s.view.doomed == nil {
		return fmt.Errorf("%w; nothing was applied", err)
	}
	s.out.buffer = append(s.out.buffer, reply...)
	return cmp.Or(err, s.view.inTime())
}

func (s *session) script(args []string) error {
	switch name := strings.ToUpper(args[0]); {
	case name == "LOAD" && len(args) == 2:
		return s.loadScript(args[1])
	case name == "EXISTS" && len(args) > 1:
		return s.scriptsExist(args[1:])
	case name == "FLUSH" && (len(args) == 1 || len(args) == 2 && (strings.EqualFold(args[1], "SYNC") || strings.EqualFold(args[1], "ASYNC"))):
		return s.flushScripts()
	}
	return unknownSubcommand(args[0], "SCRIPT LOAD, EXISTS and FLUSH; a script ends by itself at its time limit")
}
