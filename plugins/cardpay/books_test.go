package cardpay

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// books is an acquirer that does whatever it is told, so that only the plugin keeps its sums in bounds.
type books struct {
	ownAdapter
	mu       sync.Mutex
	accounts map[string]*account
	// rule, if set, decides a message. Any outcome but a refusal moves the money.
	rule func(kind, payment, id string) (acquirer.Outcome, error)
}

type account struct {
	asked             acquirer.Authorization
	stays             int64 // of the authorization
	captures, refunds map[string]int64
	broken            string // the first time that its sums were out of order
}

var errLostAnswer = errors.New("the answer is lost")

func total(amounts map[string]int64) (sum int64) {
	for _, amount := range amounts {
		sum += amount
	}
	return sum
}

func (b *books) apply(kind, payment, id string, move func(*account)) (acquirer.Answer, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	outcome, err := acquirer.Approved, error(nil)
	if b.rule != nil {
		outcome, err = b.rule(kind, payment, id)
	}
	if outcome == acquirer.Declined {
		return acquirer.Answer{Outcome: outcome, Code: "05"}, err
	} else if errors.Is(err, acquirer.ErrNotSent) {
		return acquirer.Answer{}, err
	}
	if b.accounts[payment] == nil {
		b.accounts[payment] = &account{captures: map[string]int64{}, refunds: map[string]int64{}}
	}
	a := b.accounts[payment]
	if move(a); a.asked.Hold && a.broken == "" && (total(a.captures) > a.stays || total(a.refunds) > total(a.captures)) {
		a.broken = kind + " " + id
	}
	return acquirer.Answer{Outcome: outcome, Code: map[bool]string{true: "00", false: "96"}[outcome == acquirer.Approved]}, err
}

func (*books) Abilities() acquirer.Abilities {
	return acquirer.Abilities{Verify: true, MerchantInitiated: true}
}

func (b *books) Authorize(_ context.Context, q acquirer.Authorization) (acquirer.Answer, error) {
	return b.apply("authorize", q.ID, "", func(a *account) { a.asked, a.stays = q, q.Amount })
}

func (b *books) Reverse(_ context.Context, q acquirer.Reversal) (acquirer.Answer, error) {
	return b.apply("reverse", q.Payment.ID, "", func(a *account) { a.stays = 0 })
}

func (b *books) Release(_ context.Context, q acquirer.Release) (acquirer.Answer, error) {
	return b.apply("release", q.Payment.ID, "", func(a *account) { a.stays = min(a.stays, q.Captured) })
}

func (b *books) Capture(_ context.Context, q acquirer.Capture) (acquirer.Answer, error) {
	return b.apply("capture", q.Payment.ID, q.ID, func(a *account) { a.captures[q.Reference] = q.Amount })
}

func (b *books) Refund(_ context.Context, q acquirer.Refund) (acquirer.Answer, error) {
	return b.apply("refund", q.Payment.ID, q.ID, func(a *account) { a.refunds[q.Reference] = q.Amount })
}

func (b *books) of(id string) (a account) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.accounts[id] != nil {
		a = *b.accounts[id]
	}
	a.captures, a.refunds = maps.Clone(a.captures), maps.Clone(a.refunds)
	return a
}

// answering gives one message of one payment an answer, until it is called again.
func (b *books) answering(kind string, o *order, outcome acquirer.Outcome, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rule = func(k, payment, _ string) (acquirer.Outcome, error) {
		if k == kind && payment == o.ID {
			return outcome, err
		}
		return acquirer.Approved, nil
	}
}

func newBooks() *books { return &books{accounts: map[string]*account{}} }

// start sends Visa cards to the books, and Mastercards to an adapter of the first release.
func (b *books) start(t *testing.T, settings string, adjustments ...func(*gridtest.Options)) *site {
	s := new(site)
	s.start(t, `confirm_within: 1h, retention: 400d, acquirers: [{name: main, protocol: books, timeout: 5m}, {name: old, protocol: old, prefixes: ["5"]}], `+settings,
		append(adjustments, func(options *gridtest.Options) {
			options.Plugins = func() []plugin.Plugin {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.plugins = append(s.plugins, New(
					WithProtocol("books", func(acquirer.Environment) (acquirer.Adapter, error) { return b, nil }),
					WithProtocol("old", func(acquirer.Environment) (acquirer.Adapter, error) { return ownAdapter{"OLD", new(sync.Map)}, nil }),
				).(*cardPlugin))
				return []plugin.Plugin{s.plugins[len(s.plugins)-1]}
			}
		})...)
	return s
}

// agrees waits for a payment to finish, and checks what the acquirer then has.
func (b *books) agrees(o *order, status string, stays, captured, refunded int64) payment {
	o.t.Helper()
	p := o.until("finished", func(p payment) bool { return p.finished() })
	a := b.of(o.ID)
	equal(o.t, "status and fault", p.Status+a.broken, status)
	equal(o.t, "held, captured and refunded", [3]int64{a.stays, total(a.captures), total(a.refunds)}, [3]int64{stays, captured, refunded})
	equal(o.t, "captured_amount", *p.CapturedAmount, captured)
	return p
}

func (s *site) manual(t *testing.T) *order {
	o := s.order(t, visa)
	o.Amount, o.Capture = 10_000, manual
	return o
}

func (o *order) held() *order {
	o.t.Helper()
	o.authorized().confirm().is(o.t, 200, held)
	return o
}

func (o *order) capture(id string, amount int64, final bool) reply {
	return o.do("POST", "/"+o.ID+"/captures", captureRequest{id, amount, &final})
}
