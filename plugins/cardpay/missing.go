package cardpay

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/prometheus/client_golang/prometheus"
)

// A reload refuses to drop an acquirer that is owed something. A start does not, since the other
// acquirers' reversals would stop with it. So each node watches for one that has been left out.

const putItBack = "put it back with drain: true and run paygrid config reload; do not remove its listener, or what it is owed is never sent"

var missingFor = prometheus.NewDesc("paygrid_cardpay_missing_acquirer_failing_seconds",
	"For how long this acquirer, which is owed messages, has been in no running node's grid.yaml; "+putItBack+".", []string{"acquirer"}, nil)

// A missingAcquirer is owed messages, now or at a deadline, that no node can send.
type missingAcquirer struct {
	name     string
	messages int
	since    time.Time
}

func (m missingAcquirer) String() string {
	return fmt.Sprintf("Acquirer %s is owed %s, now or at a deadline, and is in no running node's grid.yaml: %s.",
		m.name, english.Plural(m.messages, "message", ""), putItBack)
}

// lookForMissing keeps what it knew if a shard does not answer, which the age of the reading shows.
func (s *service) lookForMissing() {
	ctx, cancel := context.WithTimeout(s.background, watchEvery)
	defer cancel()
	if missing, err := s.findMissing(ctx, *s.watch.missing.Load()); err == nil {
		s.watch.missing.Store(&missing)
	}
}

// findMissing goes by the acquirers' deadlines and events, since countOwed reads the history. A dead
// letter does not count: its payment is marked, or has been settled.
func (s *service) findMissing(ctx context.Context, known []missingAcquirer) (missing []missingAcquirer, _ error) {
	setup := s.setup()
	for _, mapName := range s.host.DeclaredMaps() {
		name, ofDeadlines := strings.CutPrefix(mapName, mapPrefix+deadlinesPrefix)
		if !ofDeadlines || setup.isBlank() || setup.routes[name] != nil {
			continue
		}
		running, countErr := mapOf[deadline](s.host, deadlinesPrefix+name).Count(ctx)
		waiting, _, err := s.host.Backlog(ctx, mapName+"/"+reverseListener)
		if err := cmp.Or(countErr, err); err != nil {
			return nil, err
		} else if running+waiting == 0 {
			continue
		}
		if has, _ := s.peerHas(ctx, name); has { // one that does not answer sends nothing either
			continue
		}
		m, told := missingAcquirer{name, running + waiting, s.host.Now()}, false
		for _, before := range known {
			if before.name == name {
				m.since, told = before.since, before.messages == m.messages
			}
		}
		if missing = append(missing, m); !told {
			s.logger.Error("an acquirer that is owed messages is in no running node's grid.yaml; "+putItBack, "acquirer", name, "messages", m.messages)
		}
	}
	return missing, nil
}
