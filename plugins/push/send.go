package push

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/push/internal/fcm"
)

const (
	defaultQuotaWait = time.Minute
	// quotaStreak is how many quota answers in a row show that the quota is the project's. One device
	// has a quota too, which is no reason to keep the others waiting.
	quotaStreak = 20
	tokenWait   = 5 * time.Second
	// heldPace is how long a worker rests before it puts a notification back while sending is held.
	// Without it the whole backlog would race through the log; with much more, a handover would wait.
	heldPace = 500 * time.Millisecond
)

// A sender is the queue's handler on one node.
type sender struct {
	*store
	client   *fcm.Client
	attempts int
	logger   *slog.Logger

	fetching sync.Mutex // an access token, so that one failure answers for all who wait

	mu        sync.Mutex
	streak    int
	heldUntil time.Time
}

func (s *sender) send(ctx context.Context, job grid.Job[notification]) error {
	token, wait := s.accessToken()
	if wait > 0 {
		rest(ctx, min(wait, heldPace))
		return grid.Later(wait - heldPace)
	}
	end := grid.Stage(ctx, "fcm")
	refusal := s.client.Send(ctx, token, job.Value.Message)
	end()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.noteQuota(refusal)
	switch {
	case refusal == nil:
		return s.finish(ctx, &job.Value, nil)
	case refusal.Code == fcm.QuotaExceeded:
		return grid.Later(cmp.Or(refusal.RetryAfter, defaultQuotaWait))
	case (refusal.Code == fcm.Internal || refusal.Code == fcm.Unavailable) && job.Attempt < s.attempts:
		return grid.RetryAfter(refusal.RetryAfter, refusal)
	}
	var message fcm.Message
	_ = json.Unmarshal(job.Value.Message, &message) // the upload wrote it
	return s.finish(ctx, &job.Value, &failure{job.Value.Line, message.Target(), refusal.Code, refusal.Message, job.Attempt})
}

// finish insists on counting the outcome, because an error would send the notification again.
func (s *sender) finish(ctx context.Context, n *notification, f *failure) error {
	defer grid.Stage(ctx, "count")()
	for s.count(ctx, n, f) != nil && ctx.Err() == nil {
		rest(ctx, 100*time.Millisecond)
	}
	return ctx.Err()
}

// accessToken returns a token, or else how long sending is held. A notification spends no attempt
// on a fault of the account's.
func (s *sender) accessToken() (token string, wait time.Duration) {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	if wait := s.held(); wait > 0 {
		return "", wait
	}
	token, err := s.client.Token()
	if err != nil {
		s.logger.Error("got no access token, so notifications wait: check credentials_file and this node's clock", "error", err)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.heldUntil = s.now().Add(tokenWait)
		return "", tokenWait
	}
	return token, 0
}

func (s *sender) held() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heldUntil.Sub(s.now())
}

func (s *sender) noteQuota(refusal *fcm.Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streak++; refusal == nil || refusal.Code != fcm.QuotaExceeded {
		s.streak = 0
	} else if now := s.now(); s.streak >= quotaStreak && now.After(s.heldUntil) {
		wait := cmp.Or(refusal.RetryAfter, defaultQuotaWait)
		s.streak, s.heldUntil = 0, now.Add(wait)
		s.logger.Warn("FCM's quota is used up, so notifications wait: set plugins.push.rate to stay within it", "for", wait)
	}
}

func rest(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
