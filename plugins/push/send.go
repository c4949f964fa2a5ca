package push

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
	"github.com/paygrid/paygrid/plugins/push/internal/fcm"
)

const (
	// minWait is the least that Google asks for before a retry.
	minWait = 10 * time.Second
	// setupWait lies between two tries of credentials that were refused.
	setupWait = minWait
	// longWait is for a quota or a platform's credentials, where FCM names no time.
	longWait = time.Minute
	// platformTimeout ends the wait for a platform's credentials, which FCM can also blame for one target.
	platformTimeout = 24 * time.Hour
	// heldPace is how long a worker rests before it puts a notification back while sending is held.
	// Without it the whole backlog would race through the log; with much more, a handover would wait.
	heldPace = 500 * time.Millisecond
)

// A sender is the queue's handler on one node.
type sender struct {
	*store
	setup  live.Value[setup]
	node   string
	logger *slog.Logger

	fetching sync.Mutex // an access token, so that one failure answers for all who wait
	countLog rate.Sometimes

	mu        sync.Mutex
	streak    int
	heldSince time.Time // through holds that follow each other
	heldUntil time.Time
	explained map[run]time.Time // until when
}

func newSender(st *store, host plugin.Host) *sender {
	return &sender{
		store: st, node: host.Self().Name, logger: host.Logger(),
		countLog: rate.Sometimes{Interval: minWait}, explained: map[run]time.Time{},
	}
}

func (s *sender) send(ctx context.Context, job grid.Job[notification]) error {
	current, done := s.setup.Use()
	defer done()
	token, ok := s.accessToken(ctx, current)
	if !ok {
		wait.For(ctx, min(s.held(), heldPace))
		return grid.Later(s.held())
	}
	end := grid.Stage(ctx, "fcm")
	refusal := current.client.Send(ctx, token, job.Value.Message)
	end()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.observe(ctx, current, refusal)
	// Only an answer that may hide a delivery spends an attempt.
	switch {
	case refusal == nil:
		return s.finish(ctx, &job.Value, nil)
	case refusal.Kind == fcm.BadSetup:
		return grid.Later(current.waitAfter(refusal))
	case refusal.Kind == fcm.OverQuota, refusal.Kind == fcm.BadPlatform && s.now().Sub(job.Enqueued) < platformTimeout:
		s.explain(ctx, job.Value.Run, refusal, current.waitAfter(refusal))
		return grid.Later(current.waitAfter(refusal))
	case refusal.Kind == fcm.Transient && job.Attempt < current.retry().Attempts:
		s.explain(ctx, job.Value.Run, refusal, max(refusal.RetryAfter, current.retry().MaxBackoff))
		return grid.RetryAfter(refusal.RetryAfter, refusal)
	}
	var message fcm.Message
	_ = json.Unmarshal(job.Value.Message, &message) // the upload wrote it
	return s.finish(ctx, &job.Value, &failure{job.Value.Line, message.Target(), refusal.Code, plugin.MaskCardNumbers(refusal.Message), job.Attempt})
}

// finish insists on counting the outcome, because an error would send the notification again.
func (s *sender) finish(ctx context.Context, n *notification, f *failure) error {
	defer grid.Stage(ctx, "count")()
	for {
		err := s.count(ctx, n, f)
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		s.countLog.Do(func() {
			s.logger.Warn("a notification's outcome cannot be counted yet, and its worker waits", "error", err)
		})
		wait.For(ctx, 100*time.Millisecond)
	}
}

// accessToken returns a token, unless sending is held.
func (s *sender) accessToken(ctx context.Context, current *setup) (token string, ok bool) {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	if s.held() > 0 {
		return "", false
	}
	token, refusal := current.client.Token()
	if refusal != nil {
		s.observe(ctx, current, refusal)
	}
	return token, refusal == nil
}
