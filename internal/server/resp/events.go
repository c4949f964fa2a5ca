package resp

import (
	"context"
	"strings"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

const (
	eventsSetting = "notify-keyspace-events"
	keyspace      = "__keyspace@0__:"
	keyevent      = "__keyevent@0__:"

	// allClasses is what the flag A stands for, and allFlags has the order in which Redis lists them.
	allClasses = "g$lshzxetd"
	allFlags   = allClasses + "nKEm"
	// defaultFlags is not empty as in Redis, since notifications cost nothing until somebody subscribes.
	defaultFlags = allClasses + "KE"
)

// A notification is an event as Redis names it, with the flag that turns it on.
type notification struct {
	name string
	flag byte
}

var notifications = map[api.EventType][]notification{
	api.Added:   {{"new", 'n'}, {"set", '$'}},
	api.Updated: {{"set", '$'}},
	api.Removed: {{"del", 'g'}},
	api.Expired: {{"expired", 'x'}},
	api.Evicted: {{"evicted", 'e'}},
}

// eventFlags is the setting as a node last saw it, with A written out.
type eventFlags struct {
	flags string
	read  time.Time
}

func (s *session) readFlags(ctx context.Context) (string, error) {
	stored, err := s.Backend.Get(ctx, storedMap, eventsKey)
	if err != nil {
		return "", err
	}
	flags := defaultFlags
	if stored != nil {
		flags = orderFlags(string(stored.Value))
	}
	s.flags.Store(&eventFlags{flags, time.Now()})
	return flags, nil
}

// recentFlags keeps to the last that it saw while they cannot be read.
func (s *session) recentFlags(ctx context.Context) string {
	if last := s.flags.Load(); time.Since(last.read) > freshFor && s.flags.CompareAndSwap(last, &eventFlags{last.flags, time.Now()}) {
		ctx, cancel := context.WithTimeout(ctx, freshFor)
		defer cancel()
		_, _ = s.readFlags(ctx)
	}
	return s.flags.Load().flags
}

func orderFlags(flags string) string {
	return strings.Map(func(flag rune) rune {
		if strings.ContainsRune(flags, flag) || strings.Contains(flags, "A") && strings.ContainsRune(allClasses, flag) {
			return flag
		}
		return -1
	}, allFlags)
}

// setFlags changes what every subscriber hears, so it takes a token for all maps. Any other may ask for
// what is on already, as libraries do when they start.
func (s *session) setFlags(flags string) error {
	if strings.Trim(flags, "A"+allFlags) != "" {
		return replyError("ERR CONFIG SET failed (possibly related to argument 'notify-keyspace-events') - Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")
	}
	flags = orderFlags(flags)
	refusal := s.caller.Allow(auth.Write, auth.Resource{})
	if refusal == nil {
		_, err := api.One(s.ctx, s.Backend, command.Op{Kind: command.Put, Target: storedMap, Key: eventsKey, Value: []byte(flags), TTLMode: command.TTLNone}, "")
		if err != nil {
			return err
		}
	}
	current, err := s.readFlags(s.ctx)
	if err != nil {
		return err
	}
	if refusal != nil && (flags == "" || strings.Trim(flags, current) != "") {
		return s.forbidden("cluster", refusal)
	}
	s.out.status("OK")
	return nil
}
