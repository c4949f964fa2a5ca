package cardpay

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// Three callers race on each payment, with few IDs so that they repeat each other. Between the rounds
// time passes, during each a node dies, and the acquirer loses, refuses and fails messages throughout.
func TestNoOrderOfCallsRepeatsAndCrashesCapturesOrRefundsTooMuch(t *testing.T) {
	t.Parallel()
	const seed, payments, callers, rounds, steps = 17, 30, 3, 3, 3
	b, fate := newBooks(), rand.New(rand.NewPCG(seed, 0))
	s := b.start(t, "reversal_horizon: 400d")
	orders := make([]*order, payments)
	for i := range orders {
		orders[i] = s.manual(t)
		orders[i].CaptureWithin = fmt.Sprint(1+i%4, "h")
		orders[i].authorized()
	}
	b.mu.Lock()
	b.rule = func(kind, payment, id string) (acquirer.Outcome, error) {
		switch luck := fate.IntN(12); {
		case id == "0" && len(payment)%2 == 1: // a host keeps to a refusal
			return acquirer.Declined, nil
		case luck < 3:
			return acquirer.Undecided, []error{nil, errLostAnswer, acquirer.ErrNotSent}[luck]
		}
		return acquirer.Approved, nil
	}
	b.mu.Unlock()

	var accepted sync.Map // the captures that got 202
	for round := range rounds {
		var calls sync.WaitGroup
		urls, begun := []string{s.url(0), s.url(1), s.url(2)}, make(chan struct{}, payments*callers*steps)
		for i := range payments * callers {
			o, random := orders[i/callers], rand.New(rand.NewPCG(seed, uint64(i*rounds+round)))
			calls.Go(func() {
				for range steps {
					number, url := random.Int64N(6), urls[random.IntN(3)]+paymentsPath+"/"+o.ID
					switch id, amount, luck := fmt.Sprint(number), 900*(number+1), random.IntN(40); {
					case luck < 20:
						if s.call("POST", url+"/captures", captureRequest{id, amount, new(luck == 0)}).code == 202 {
							accepted.Store([2]string{o.ID, id}, true)
						}
					case luck < 35:
						s.call("POST", url+"/refunds", transferRequest{ID: id, Amount: amount})
					case luck < 39:
						s.call("POST", url+"/confirm", nil)
					default:
						s.call("POST", url+"/cancel", nil)
					}
					begun <- struct{}{}
				}
			})
		}
		for range payments * callers {
			<-begun
		}
		victim := s.Leader(mapPrefix+"payments", orders[0].ID)
		victim.Kill()
		calls.Wait()
		victim.Restart()
		s.Advance(90 * time.Minute)
	}
	s.Advance(week)

	var everCaptured, everRefunded int64
	for _, o := range orders {
		p := o.until("finished", func(p payment) bool {
			if p.Attention != "" {
				o.settle()
			}
			return p.finished() && p.Attention == ""
		})
		paidBack := sumOf(p.Refunds, func(f transfer) bool { return f.Status == refunded })
		b.agrees(o, p.Status, p.charged(), p.charged(), paidBack)
		equal(t, "the sums are in order", paidBack <= p.charged() && p.charged() <= p.Amount, true)
		equal(t, "it is confirmed", p.Status == confirmed, p.charged() > 0)
		for number := range 6 {
			_, promised := accepted.Load([2]string{o.ID, fmt.Sprint(number)})
			equal(t, "an accepted capture is missing", promised && captures.find(&p, fmt.Sprint(number)) == nil, false)
		}
		everCaptured, everRefunded = everCaptured+p.charged(), everRefunded+paidBack
	}
	equal(t, "money has moved both ways", everCaptured > 0 && everRefunded > 0, true)
}
