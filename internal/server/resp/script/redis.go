package script

import (
	"crypto/sha1"
	"encoding/hex"
	"log/slog"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxLogLines = 16
	maxLogLine  = 1 << 10
)

// Digest returns the name by which EVALSHA knows a script.
func Digest(source string) string {
	sum := sha1.Sum([]byte(source))
	return hex.EncodeToString(sum[:])
}

func (r *run) redisLibrary() *lua.LTable {
	library := r.state.SetFuncs(r.state.NewTable(), functions{
		"call": func(l *lua.LState) int {
			reply := r.command(l)
			if _, failed := field(reply, "err"); failed {
				l.Error(reply, 0)
			}
			return push(l, reply)
		},
		"pcall":        func(l *lua.LState) int { return push(l, r.command(l)) },
		"status_reply": func(l *lua.LState) int { return push(l, r.record("ok", lua.LString(checkText(l, 1)))) },
		"error_reply": func(l *lua.LState) int {
			message := strings.TrimPrefix(checkText(l, 1), "-")
			if !strings.Contains(message, " ") {
				message = string(r.join([]string{"ERR", message}, " "))
			}
			return push(l, r.record("err", lua.LString(message)))
		},
		"sha1hex": func(l *lua.LState) int {
			r.charge(slotSize + len(checkText(l, 1)))
			return push(l, lua.LString(Digest(checkText(l, 1))))
		},
		"setresp": func(l *lua.LState) int {
			version := optInt(l, 1, 0)
			if version != 2 && version != 3 {
				l.RaiseError("RESP version must be 2 or 3.")
			}
			r.resp3 = version == 3
			return 0
		},
		"replicate_commands": func(l *lua.LState) int { return push(l, lua.LTrue) }, // effects are all that is ever replicated
		"log":                r.logger(),
	})
	for level, name := range []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"} {
		library.RawSetString(name, lua.LNumber(level))
	}
	return library
}

func (r *run) logger() lua.LGFunction {
	levels, lines := []slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}, 0
	return func(l *lua.LState) int {
		level := optInt(l, 1, -1)
		if level < 0 || level >= len(levels) || l.GetTop() < 2 {
			l.RaiseError("redis.log() takes a level and a message")
		}
		var words []string
		for i := 2; i <= l.GetTop(); i++ {
			words = append(words, text(l.Get(i)))
		}
		line := string(r.join(words, " "))
		if len(line) > maxLogLine { // not in the middle of a card number, which could then not be masked
			line = strings.TrimRight(line[:maxLogLine], "0123456789 -") + "..."
		}
		if lines++; lines <= maxLogLines {
			r.Log(levels[level], line)
		} else if lines == maxLogLines+1 {
			r.Log(levels[level], "(the further lines of this run are left out)")
		}
		return 0
	}
}

// command runs the command in the arguments, and returns its reply.
func (r *run) command(l *lua.LState) lua.LValue {
	args := make([]string, l.GetTop())
	if len(args) == 0 {
		return r.record("err", lua.LString("ERR Please specify at least one argument for this redis lib call"))
	}
	for i := range args {
		switch arg := l.Get(i + 1).(type) {
		case lua.LString:
			args[i] = string(arg)
		case lua.LNumber:
			args[i] = formatNumber(arg, 17)
		default:
			return r.record("err", lua.LString("ERR Lua redis lib command arguments must be strings or integers"))
		}
		r.charge(objectSize + len(args[i])) // which also bounds the calls, whose time is not counted
	}
	var reply []byte
	r.wait(func() (err error) {
		reply, err = r.Do(args, r.resp3)
		return err
	})
	r.charge(len(reply))
	value, _ := r.decode(string(reply))
	return value
}
