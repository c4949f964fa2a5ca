package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	// captureWithin equals confirmWithin, so that one delay races whichever deadline a hold has.
	captureWithin = confirmWithin
	// firstHold is above the amount of any plain sale, with which holds share their acquirer.
	firstHold = 10_000_000
)

// A hold is a sale that is captured by hand, as its caller saw it.
type hold struct {
	sale
	Confirming time.Time // when the confirm was first sent, if there was one
	Confirmed  reply
	Captures   []capture
	Cancel     *step
}

// A step is a request that a hold's caller makes some time after the confirm, whatever became of the others.
type step struct {
	After time.Duration
	Asked reply
}

// A capture has an amount of its own within its hold, which finds it in the acquirer's ledger.
type capture struct {
	step
	Amount int64
	Final  bool
}

func (c capture) taken() bool { return c.Asked.Code == http.StatusAccepted }

type holds struct {
	records[hold]
	Ledger []localcluster.LedgerEntry
	cards  *cards
}

func (w *holds) run(ctx context.Context, s *stage, stop <-chan struct{}) {
	for {
		if possible, _ := s.takesHolds(ctx); possible { // a node that is down says no
			break
		}
		select {
		case <-stop:
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
	every(150*time.Millisecond, stop, func(number int) {
		h := newHold(int64(firstHold + number))
		if err := h.make(ctx, s); err != nil && ctx.Err() == nil {
			s.surprise("%v", err)
		}
		w.add(h)
	})
}

// takesHolds asks one node for the cluster format.
func (s *stage) takesHolds(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, tryFor)
	defer cancel()
	var status api.ClusterStatus
	err := s.anyMember().Get(ctx, "/v1/cluster", &status)
	return status.Format >= format.V2, err
}

func newHold(amount int64) hold {
	h := hold{sale: sale{Amount: amount, Began: time.Now(), Terms: fmt.Sprintf(`,"capture":"manual","capture_within":"%s"`, captureWithin)}}
	early := func() step { return step{After: rand.N(captureWithin / 6)} }
	racing := step{After: captureWithin - 40*time.Millisecond + rand.N(70*time.Millisecond)}
	switch rand.IntN(10) {
	case 0: // it lapses
	case 1:
		h.Cancel = new(early())
	case 2:
		h.Captures = []capture{{early(), amount, false}}
	case 3:
		h.Captures = []capture{{early(), 1000, false}, {early(), 2000, false}, {early(), 4000, true}}
	case 4: // of which any two fit
		h.Captures = []capture{{early(), 1000, false}, {early(), 2000, false}, {early(), amount - 2500, false}}
	case 5:
		h.Cancel = new(early())
		h.Captures = []capture{{early(), 1000, false}, {*h.Cancel, 2000, rand.IntN(2) == 0}}
	case 6:
		h.Captures = []capture{{early(), 1000, false}, {racing, 2000, rand.IntN(2) == 0}}
	default:
		h.Captures = []capture{{racing, 1000, rand.IntN(3) > 0}}
	}
	return h
}

// decided leaves out the refusal of a node that has yet to hear of the new cluster format.
func decided(r reply) bool { return answered(r) && r.Problem != "old_format" }

func (h *hold) make(ctx context.Context, stage *stage) (err error) {
	if err := h.authorize(ctx, stage); h.Authorized.Status != "authorized" {
		return err
	}
	post := func(route, body string) (reply, error) {
		return stage.insistHTTP(ctx, request{method: http.MethodPost, path: h.path() + route, body: body}, decided)
	}
	if rand.IntN(3) > 0 { // else its first capture confirms it
		wait.For(ctx, rand.N(confirmWithin/6))
		h.Confirming = time.Now()
		if h.Confirmed, err = post("/confirm", ""); err != nil {
			return err
		}
	}
	var calls errgroup.Group
	start := func(s *step, route, body string) {
		calls.Go(func() (err error) {
			wait.For(ctx, s.After)
			s.Asked, err = post(route, body)
			return err
		})
	}
	for i, c := range h.Captures {
		start(&h.Captures[i].step, "/captures", fmt.Sprintf(`{"id":"capture-%d","amount":%[1]d,"final":%t}`, c.Amount, c.Final))
	}
	if h.Cancel != nil {
		start(h.Cancel, "/cancel", "")
	}
	if err := calls.Wait(); err != nil || h.taken() == 0 || rand.IntN(2) == 0 {
		return err
	}
	h.Refunds = newRefunds(h.taken())
	return h.refund(ctx, stage)
}

// taken is the sum of the captures that were acknowledged.
func (h *hold) taken() (sum int64) {
	for _, c := range h.Captures {
		if c.taken() {
			sum += c.Amount
		}
	}
	return sum
}

func (w *holds) check(ctx context.Context, s *stage) Finding {
	if possible, err := s.takesHolds(ctx); len(w.All) == 0 && !possible && err == nil {
		return Finding{Summary: "none, under cluster format 1"}
	}
	sales := make([]*sale, len(w.All))
	for i := range w.All {
		sales[i] = &w.All[i].sale
	}
	awaitBooks(ctx, s, sales)
	var err error
	if _, w.Ledger, err = w.cards.ledgers(ctx); err != nil {
		return Finding{Violations: []string{err.Error()}}
	}
	return judgeHolds(w.All, w.Ledger)
}
