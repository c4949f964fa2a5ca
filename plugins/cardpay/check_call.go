package cardpay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

const (
	maxReason = 200 // characters
	// maxChecks bounds the calls that a node has running, which matters once a check ignores its timeout.
	maxChecks = 10_000
)

// A checker is a node's checks, those in Go first.
type checker struct {
	checkSettings
	hooks []Check
}

// newChecker returns nil if there is no check.
func (s *service) newChecker(settings *settings) *checker {
	c := &checker{checkSettings: *cmp.Or(settings.Check, new(checkSettings)), hooks: slices.Clone(settings.checks)}
	if c.Webhook != "" {
		c.hooks = append(c.hooks, (&checkWebhook{c.checkSettings, s.screen.client, s.host.Now}).call)
	}
	if len(c.hooks) == 0 {
		return nil
	}
	c.Timeout = cmp.Or(c.Timeout, defaultCheckTimeout)
	return c
}

// check returns why the payment is to be declined, or "".
func (a *attempt) check(ctx context.Context, fingerprint string) (refusal string, _ error) {
	c := a.settings.checker
	if c == nil {
		return "", nil
	}
	defer grid.Stage(ctx, "check")()
	for _, hook := range c.hooks {
		started, outcome := time.Now(), "allowed"
		switch answer, err := a.callCheck(ctx, hook, a.checkRequest(ctx, fingerprint)); {
		case ctx.Err() != nil: // the node stops, which is no fault of the check's
			return "", notScreened(ctx.Err())
		case err != nil:
			a.logger.Warn("the check of a payment failed", "payment", a.request.ID, "on_error", cmp.Or(c.OnError, "decline"), "error", err)
			if outcome = "error"; c.OnError != "allow" {
				refusal = "the check failed"
			}
		case !answer.Allow:
			outcome, refusal = "refused", cmp.Or(fitReason(answer.Reason, a.request.Card.Number), "refused by the check")
		}
		if a.screen.checkCalls.WithLabelValues(outcome).Observe(time.Since(started).Seconds()); refusal != "" {
			break
		}
	}
	return refusal, nil
}

// callCheck returns at the timeout, whatever the hook does.
func (a *attempt) callCheck(ctx context.Context, hook Check, request CheckRequest) (CheckAnswer, error) {
	c := a.settings.checker
	select {
	case a.screen.checks <- struct{}{}:
	default:
		return CheckAnswer{}, fmt.Errorf("%d earlier calls have not returned", maxChecks)
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var answer CheckAnswer
	err, done := errors.New("it ended without an answer"), make(chan struct{})
	a.workers.Go(func() {
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
			<-a.screen.checks
			close(done)
		}()
		answer, err = hook(ctx, request)
	})
	select {
	case <-done:
		return answer, err
	case <-ctx.Done():
		return CheckAnswer{}, fmt.Errorf("no answer within %s", c.Timeout)
	}
}

// fitReason makes a check's text fit to store.
func fitReason(reason, card string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(reason, "?"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	// Masking comes before the cut, which could leave most of a number, and after it, which could make one.
	reason = plugin.MaskCardNumbers(strings.Join(words, " "))
	reason = plugin.MaskCardNumbers(fmt.Sprintf("%.*s", maxReason, reason))
	if plugin.RefuseCardNumber("reason", reason, card) != nil {
		return ""
	}
	return reason
}
