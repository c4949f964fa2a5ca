package cardpay

import (
	"context"
	"errors"
	"strings"
	"time"
	"unicode"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// maxCode bounds the codes of an answer, which are stored with the payment.
const maxCode = 256

// ask sends a reversal or a transfer, and waits for at most the acquirer's timeout.
func (s *service) ask(ctx context.Context, route *route, p acquirer.Payment, send func(context.Context) (acquirer.Answer, error)) (acquirer.Answer, error) {
	defer grid.Stage(ctx, "acquirer")()
	ctx, cancel := context.WithTimeout(ctx, route.Timeout)
	defer cancel()
	answer, err := send(ctx)
	return s.vet(route, p, answer), err
}

// vet makes an answer fit to act on and to store, whichever adapter gave it.
func (s *service) vet(route *route, p acquirer.Payment, answer acquirer.Answer) acquirer.Answer {
	for _, code := range []*string{&answer.Code, &answer.ApprovalCode} {
		if len(*code) > maxCode || strings.ContainsFunc(*code, unicode.IsControl) || hasCard(*code, p.Card) {
			s.unexpected(route.Name, "unreadable", "a code in an answer is too long, no text or the card number, and is left out", "payment", p.ID)
			*code = ""
		}
	}
	if answer.Mismatch = plugin.MaskCardNumbers(answer.Mismatch); answer.Mismatch != "" {
		s.unexpected(route.Name, "mismatch", "an answer contradicts its request", "payment", p.ID, "has", answer.Mismatch)
	}
	if answer.Mismatch != "" || answer.Outcome < acquirer.Undecided || answer.Outcome > acquirer.Duplicate {
		answer.Outcome = acquirer.Undecided
	}
	return answer
}

func hasCard(code string, card acquirer.Card) bool {
	if card.Number == "" { // it has been dropped
		return plugin.MaskCardNumbers(code) != code
	}
	return strings.Contains(code, card.Number)
}

// approve records an approval and starts the time to confirm. The caller hears of the approval only
// once that is durable.
func (a *attempt) approve(ctx context.Context, answer acquirer.Answer) (record, error) {
	r := a.record
	if r.InTable {
		a.releaseBeside(ctx) // the old system's database may be slow
	}
	err := a.approveRow(ctx, answer)
	if err == nil {
		r, err = a.commitAnswer(ctx, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
			r.ResponseCode, r.ApprovalCode = answer.Code, answer.ApprovalCode
			if r.SaveCard {
				r.CardToken = newToken(r.ID)
			}
			if r.Verify {
				r.enter(verified, a.now(), "")
				deadlines.Remove(r.ID, grid.IfPresent())
				return nil
			}
			r.enter(authorized, a.now(), "")
			conditions := []grid.Option{grid.TTL(a.confirmWithin()), grid.IfPresent()}
			if r.InTable {
				conditions = conditions[:1] // the row was in time, and the deadline only says when to look at it
			}
			deadlines.Put(r.ID, r.deadline(), conditions...)
			return nil
		})
	}
	if err != nil {
		r, err = a.reverseUnrecorded(ctx, "", err)
	}
	if err != nil {
		return r, outcomeUnknown(err)
	}
	return r, nil
}

func (a *attempt) confirmWithin() time.Duration {
	return durationOr(a.request.ConfirmWithin, a.settings.ConfirmWithin)
}

func (a *attempt) decline(ctx context.Context, answer acquirer.Answer) (record, error) {
	r, err := a.commitAnswer(ctx, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		r.ResponseCode = answer.Code
		r.enter(declined, a.now(), "")
		deadlines.Remove(r.ID, grid.IfPresent())
		return nil
	})
	if err == nil {
		a.discardRow(ctx)
	}
	if errors.Is(err, grid.ErrCondition) { // a reversal is under way, and does no harm
		r, err = a.lookUp(ctx, r.ID)
	}
	if err != nil {
		return r, outcomeUnknown(err)
	}
	return r, nil
}

// giveUp starts the reversal of an authorization whose outcome is unknown. answer is nil if none came.
func (a *attempt) giveUp(ctx context.Context, answer *acquirer.Answer) (record, error) {
	reason, attention := "the acquirer did not answer", ""
	if answer != nil && answer.Mismatch != "" {
		reason, attention = "the acquirer's answer has "+answer.Mismatch, approvalMismatch
	} else if answer != nil {
		reason = "the acquirer's answer left the outcome open"
	}
	r, err := a.commit(ctx, a.record, a.version, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		if answer != nil {
			r.ResponseCode, r.ApprovalCode, r.Attention = answer.Code, answer.ApprovalCode, attention
		}
		r.startReversal(deadlines, a.now(), reason)
		return nil
	})
	if answer != nil && err != nil {
		r, err = a.reverseUnrecorded(ctx, attention, err)
	}
	if err != nil {
		// The answer holds all the same. Only this attempt could have made the payment authorized,
		// so whoever changed it has started the reversal, or else the deadline will.
		r = a.record
		r.enter(reversing, a.now(), reason)
	}
	return r, nil
}

// forget removes a payment that was never sent, so that its ID can be used again, and returns why.
func (a *attempt) forget(ctx context.Context, why error) (record, error) {
	a.discardRow(ctx)
	txn := a.host.Grid().Txn()
	a.payments.In(txn).Remove(a.record.ID, grid.IfVersion(a.version))
	if deadlines := a.route.deadlines.In(txn); a.record.InTable {
		deadlines.Remove(a.record.ID) // the row decides
	} else {
		deadlines.Remove(a.record.ID, grid.IfPresent()) // once it has expired, a repeat may have been told of a reversal
	}
	if err := txn.Commit(ctx); err != nil {
		return record{}, outcomeUnknown(err)
	}
	return record{}, why
}
