package cardpay

import (
	"context"
	"errors"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// grace is how long a payment's deadline and its permit under the limits outlast the acquirer's
// timeout. It covers the writes before and after the call.
const grace = 2 * time.Second

// An attempt is one request on its way to an acquirer.
type attempt struct {
	*service
	settings      *setup
	request       *request
	route         *route
	authorization acquirer.Authorization
	screening     screening
	permit        permit
	record        record
	version       uint64
}

// authorize takes a valid request as far as the acquirer's answer.
func (s *service) authorize(ctx context.Context, settings *setup, q *request) (record, error) {
	labelTrace(ctx, q.ID)
	route, err := settings.routeFor(q.Card.Number)
	if err != nil {
		return s.repeatOr(ctx, q, err)
	}
	route.use()
	defer route.done()
	a := &attempt{service: s, settings: settings, request: q, route: route, authorization: q.authorization()}
	defer a.endScreening(ctx)
	txn, err := a.begin(ctx)
	if err != nil {
		return s.repeatOr(ctx, q, err)
	}
	defer a.release(ctx)
	if err = a.create(ctx, txn); a.permit.parted(err) {
		if txn, err = a.admitFirst(ctx); err == nil {
			err = a.create(ctx, txn)
		}
	}
	if errors.Is(err, grid.ErrUnknown) {
		return record{}, outcomeUnknown(err) // nothing is sent; if the record exists, it expires
	} else if err != nil {
		return s.repeatOr(ctx, q, err)
	} else if a.record.Status == declined {
		return a.record, nil
	}
	if err := a.insertRow(ctx); err != nil {
		return a.forget(ctx, err)
	}

	answer, err := a.send(ctx)
	switch {
	case err == nil && answer.Outcome == acquirer.Approved:
		return a.approve(ctx, answer)
	case err == nil && (answer.Outcome == acquirer.Declined || answer.Outcome == acquirer.NotFound):
		return a.decline(ctx, answer)
	}
	a.releaseBeside(ctx)
	switch {
	case errors.Is(err, acquirer.ErrNotSent):
		return a.forget(ctx, problem.Unavailable("%v", err))
	case err != nil:
		s.logger.Warn("an authorization got no answer, and is reversed", "payment", q.ID, "acquirer", a.route.Name, "error", err)
		return a.giveUp(ctx, nil)
	default:
		return a.giveUp(ctx, &answer)
	}
}

// begin does all that can refuse a payment without leaving a trace of it, and ends with admission.
func (a *attempt) begin(ctx context.Context) (_ *grid.Txn, err error) {
	if err := a.route.serves(&a.request.ownTerms); err != nil {
		return nil, err
	}
	a.authorization.Memo, err = a.route.adapter.Prepare(a.authorization)
	if field, ok := errors.AsType[*acquirer.FieldError](err); ok {
		return nil, invalid(field.Field, "%s", field.Problem)
	} else if err != nil {
		return nil, err
	}
	// The link comes before admission, or callers that wait for a dead acquirer would fill the
	// limits of their systems and merchants.
	if err := a.awaitLink(ctx); err != nil {
		return nil, err
	}
	if err := a.checkRoomAgain(ctx); err != nil {
		return nil, err
	}
	if err := a.beginScreening(ctx); err != nil {
		return nil, err
	} else if a.screening.refusal != "" { // it needs no permit
		return a.host.Grid().Txn(), a.checkClearingRoom(ctx, a.request.ID)
	}
	a.authorization.SendBy = time.Now().Add(a.route.Timeout)
	return a.admit(ctx)
}

// awaitLink does not keep a repeat waiting for a link that it has no use for.
func (a *attempt) awaitLink(ctx context.Context) error {
	ready := func(within time.Duration) bool {
		ctx, cancel := context.WithTimeout(ctx, within)
		defer cancel()
		return a.route.adapter.Ready(ctx) == nil
	}
	glance := min(100*time.Millisecond, a.route.Timeout/2)
	if ready(glance) {
		return nil
	}
	if _, _, err := a.load(ctx, a.request.ID); errors.Is(err, errNoPayment) && ready(a.route.Timeout-glance) {
		return nil
	}
	return problem.Unavailable("no link to acquirer %s came up within %s; nothing was sent", a.route.Name, a.route.Timeout)
}

// create commits all that a reversal needs, and reserves the ID.
func (a *attempt) create(ctx context.Context, txn *grid.Txn) error {
	key, err := a.keys.Sealing()
	if err != nil {
		return problem.Unavailable("%v", err)
	}
	message, err := a.traces.Next(ctx, a.now())
	if err != nil {
		return problem.Unavailable("%v", err)
	}
	a.authorization.Message = message
	q, card := a.request, a.authorization.Card
	r := record{
		Format: a.format(), KeyID: key.ID, Fingerprint: key.Fingerprint(q.content()...), Memo: a.authorization.Memo,
		payment: payment{
			ID: q.ID, System: q.System, Merchant: q.Merchant, Amount: q.Amount, Currency: q.Currency, Card: card.Masked(),
			Acquirer: a.route.Name, Trace: message.Trace, Reference: message.Reference, CreatedAt: message.Time,
			extras: extras{ownTerms: q.ownTerms, CardToken: q.CardToken},
		},
	}
	if r.manual() {
		r.Captures, r.CapturedAmount = []transfer{}, new(int64)
	}
	if q.ThreeDS != nil {
		r.ECI = q.ThreeDS.ECI
	}
	r.enter(authorizing, message.Time, "")
	r.History[0].By = a.callerName(ctx)
	if r.SealedCard, err = key.Seal(r.ID, card); err != nil {
		return err
	}
	if r.InTable, err = a.sharesTable(ctx); err != nil {
		return err
	} else if r.InTable && (r.manual() || r.Verify) {
		return problem.Conflict("old_system_payment", "the old system's table has no place for a hold or a card check; they need the phase %s", phaseGridOnly)
	}
	if a.spendReservation(txn); a.screening.refusal != "" {
		return a.storeRefused(ctx, txn, r)
	}
	putStep := txn.Len()
	a.encoded.In(txn).Put(r.ID, r.encode(), grid.IfAbsent(), grid.TTL(0))
	a.route.deadlines.In(txn).Put(r.ID, r.deadline(), grid.TTL(a.route.Timeout+grace))
	if err := a.claim(ctx, txn); err != nil {
		return err
	}
	a.record, a.version = r, txn.Version(putStep)
	return nil
}

// send gives the acquirer its whole timeout, unless that would outlast the permit under the limits.
func (a *attempt) send(ctx context.Context) (acquirer.Answer, error) {
	defer grid.Stage(ctx, "acquirer")()
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, min(a.route.Timeout, a.authorization.SendBy.Add(grace).Sub(started)))
	defer cancel()
	a.screening.sent = true // also if the adapter panics
	answer, err := a.route.adapter.Authorize(ctx, a.authorization)
	a.metrics.answers.WithLabelValues(a.route.Name).Observe(time.Since(started).Seconds())
	answer = a.vet(a.route, a.authorization.Payment, answer)
	a.screening.hear(answer, err)
	return answer, err
}
