package push

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/push/internal/fcm"
)

const (
	// streakToHold is how many refusals in a row show that their cause is not one target's. One device
	// has a quota too, which is no reason to keep the others waiting.
	streakToHold = 20
	// reasonLinger is how long a reason outlasts its wait, so that one that holds on shows without a gap.
	reasonLinger = 15 * time.Second
	// everyRun stands for all campaigns, as the key of a reason.
	everyRun run = "*"
)

var advice = map[fcm.Kind]string{
	fcm.Unexplained: "check endpoint, and the project that credentials_file names",
	fcm.Transient:   "if it lasts, check FCM's status, endpoint and the network",
	fcm.OverQuota:   "set rate to stay within FCM's quota",
	fcm.BadPlatform: "check the Firebase project's APNs and web push credentials",
	fcm.BadSetup:    "check credentials_file, its account's right to send, that the project has the FCM API enabled, endpoint and the node's clock",
}

func (s *sender) held() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(0, s.heldUntil.Sub(s.now()))
}

// resume ends a hold, whose cause new settings may have mended.
func (s *sender) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streak, s.heldUntil = 0, time.Time{}
}

// heldGauge is named so that the doctor and the alert rules find it.
func (s *sender) heldGauge() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "paygrid_push_failing_seconds", Help: "For how long this node has held back all notifications; paygrid push list says why.",
	}, func() float64 {
		s.mu.Lock()
		defer s.mu.Unlock()
		if now := s.now(); now.Sub(s.heldUntil) <= reasonLinger {
			return now.Sub(s.heldSince).Seconds()
		}
		return 0
	})
}

// observe hears of each answer, which is nil for a success, and holds back all that this node sends
// when others would be refused too.
func (s *sender) observe(ctx context.Context, used *setup, refusal *fcm.Refusal) {
	if used.client != s.setup.Load().client {
		return // the answer is about settings that a reload has replaced
	}
	s.mu.Lock()
	var wait time.Duration
	if s.streak++; refusal == nil || refusal.Kind == fcm.BadMessage || refusal.Kind == fcm.BadPlatform {
		s.streak = 0
	} else if now := s.now(); (refusal.Kind == fcm.BadSetup || s.streak >= streakToHold) && now.After(s.heldUntil) {
		if wait = used.waitAfter(refusal); now.Sub(s.heldUntil) > reasonLinger {
			s.heldSince = now
		}
		s.streak, s.heldUntil = 0, now.Add(wait)
	}
	s.mu.Unlock()
	if wait > 0 {
		s.explain(ctx, everyRun, refusal, wait)
	}
}

func (s *settings) waitAfter(refusal *fcm.Refusal) time.Duration {
	switch refusal.Kind {
	case fcm.OverQuota, fcm.BadPlatform:
		return cmp.Or(refusal.RetryAfter, longWait)
	case fcm.BadSetup:
		return max(refusal.RetryAfter, setupWait)
	default:
		return s.retry().Backoff
	}
}

// explain logs why a campaign waits, and stores that for its progress. Of a crowd of notifications
// that wait alike, one does so every few seconds.
func (s *sender) explain(ctx context.Context, r run, refusal *fcm.Refusal, wait time.Duration) {
	now := s.now()
	s.mu.Lock()
	news := now.Add(wait).Sub(s.explained[r]) > reasonLinger/3
	if news {
		maps.DeleteFunc(s.explained, func(_ run, until time.Time) bool { return until.Before(now) })
		s.explained[r] = now.Add(wait)
	}
	s.mu.Unlock()
	if !news {
		return
	}
	reason := fmt.Sprintf("%v (on %s); %s", refusal, s.node, advice[refusal.Kind])
	s.logger.Warn("notifications wait", "for", wait, "reason", reason)
	if err := s.reasons.Put(ctx, string(r), plugin.MaskCardNumbers(reason), grid.TTL(wait+reasonLinger)); err != nil {
		s.logger.Warn("campaigns cannot show why they wait", "error", err)
	}
}
