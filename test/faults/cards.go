package faults

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

const (
	confirmWithin = 3 * time.Second
	cardPath      = "/v1/card/payments"
)

// A sale is one card payment as its caller saw it. Each has an amount of its own, which finds it in
// the acquirer's ledger without taking the grid's word for anything.
type sale struct {
	Amount     int64
	Terms      string // further fields of its request, each after a comma
	Began      time.Time
	Authorized reply
	Action     string // confirm, cancel or none
	Acted      reply
	Refunds    []refund
	Lost       bool  // by a restore
	Final      reply // what the grid says at the end
	Books      books // likewise
}

func (s *sale) confirmed() bool { return s.Action == "confirm" && s.Acted.Code == http.StatusOK }

func (s *sale) order() request {
	return request{method: http.MethodPost, path: cardPath, body: fmt.Sprintf(`{"id":"order-%d","system":"shop","merchant":"M1",`+
		`"amount":%[1]d,"currency":"JPY","card":{"number":"4111111111111111","expiry":"3012"}%s}`, s.Amount, s.Terms)}
}

func (s *sale) path() string { return fmt.Sprint(cardPath, "/order-", s.Amount) }

type cards struct {
	records[sale]
	Ledger   []localcluster.LedgerEntry
	acquirer *localcluster.Acquirer
}

func (w *cards) startHost(ctx context.Context, o Options) (section string, stop func(), err error) {
	w.acquirer, err = localcluster.StartAcquirer(ctx, o.Binary, o.Dir, "--delay", "30ms", "--decline", "0.05", "--drop", "0.02")
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf(`  cardpay:
    confirm_within: %s
    reversal_horizon: 5s
    limits:
      merchant: {max: 100}
    acquirers:
      - {name: main, protocol: iso8583, address: "%s", timeout: 2s}
`, confirmWithin, w.acquirer.Address), w.acquirer.Kill, nil
}

func (w *cards) run(ctx context.Context, s *stage, stop <-chan struct{}) {
	every(100*time.Millisecond, stop, func(number int) {
		sale := sale{Amount: int64(1000 + number), Began: time.Now()}
		if err := sale.make(ctx, s); err != nil && ctx.Err() == nil {
			s.surprise("%v", err)
		}
		w.add(sale)
	})
}

func (s *sale) authorize(ctx context.Context, stage *stage) (err error) {
	s.Authorized, err = stage.insistHTTP(ctx, s.order(), func(r reply) bool {
		return r.Status != "" && r.Status != "authorizing"
	})
	return err
}

func (s *sale) make(ctx context.Context, stage *stage) (err error) {
	if err := s.authorize(ctx, stage); s.Authorized.Status != "authorized" {
		return err
	}
	s.Action = "confirm"
	switch rand.IntN(10) {
	case 0, 1:
		s.Action = "none"
		return nil
	case 2:
		s.Action = "cancel"
	case 3, 4: // races the deadline
		wait.For(ctx, confirmWithin-40*time.Millisecond+rand.N(50*time.Millisecond))
	default:
		wait.For(ctx, rand.N(confirmWithin/3))
	}
	s.Acted, err = stage.insistHTTP(ctx, request{method: http.MethodPost, path: s.path() + "/" + s.Action}, answered)
	if s.confirmed() && rand.IntN(3) == 0 {
		s.Refunds = newRefunds(s.Amount)
		return s.refund(ctx, stage)
	}
	return err
}

func (w *cards) check(ctx context.Context, s *stage) Finding {
	if err := w.collect(ctx, s); err != nil {
		return Finding{Violations: []string{err.Error()}}
	}
	return judgeSales(w.All, w.Ledger)
}

// collect waits for what the grid still owes, and then reads its books and the acquirer's.
func (w *cards) collect(ctx context.Context, s *stage) (err error) {
	sales := make([]*sale, len(w.All))
	for i := range w.All {
		sales[i] = &w.All[i]
	}
	awaitBooks(ctx, s, sales)
	w.Ledger, _, err = w.ledgers(ctx)
	return err
}

func finished(status string) bool {
	return slices.Contains([]string{"confirmed", "declined", "reversed"}, status)
}

func judgeSales(sales []sale, ledger []localcluster.LedgerEntry) (f Finding) {
	entries, endings := byAmount(ledger), map[string]int{}
	refunds := 0
	for _, s := range sales {
		entry := entries[s.Amount]
		delete(entries, s.Amount)
		refunds += len(entry.Refunds)
		endings[s.Final.Status]++
		if fault := cmp.Or(s.judge(entry), s.judgeRefunds(entry.Refunds)); fault != "" {
			f.violated("order-%d %s (grid: %q, acquirer: %q)", s.Amount, fault, s.Final.Status, entry.Status)
		}
	}
	for amount := range entries {
		f.violated("the acquirer has an amount of %d that nobody asked for", amount)
	}
	if endings["confirmed"] == 0 {
		f.violated(showsNothing + "no payment was confirmed")
	}
	f.Summary = fmt.Sprintf("%d payments: %s; %d refunds", len(sales), tally(endings), refunds)
	return f
}

func (s *sale) judge(entry localcluster.LedgerEntry) string {
	confirmed, charged := s.confirmed(), entry.Status == "approved"
	switch {
	case confirmed && !charged:
		return "was confirmed, and is not charged"
	case entry.Requests > 1:
		return "reached the acquirer twice"
	case s.Lost && !confirmed && s.Books.Attention == paymentLost:
		return "" // only an operator can reverse it, and one has been told
	case charged && !confirmed:
		return "was not confirmed, and never reversed"
	case !finished(s.Final.Status):
		return "was forgotten, or never finished"
	case confirmed != (s.Final.Status == "confirmed"), s.Final.Status == "declined" && entry.Status != "declined":
		return "has another status in the grid than at the acquirer"
	case s.Authorized.Status == "authorized" && entry.Status != "approved" && entry.Status != "reversed":
		return "was authorized without the acquirer's approval"
	case s.Authorized.Status == "authorized" && s.Action != "cancel" && entry.Status == "reversed" && entry.ReversedAt.Before(entry.Time.Add(confirmWithin)):
		return "was reversed early"
	}
	return ""
}
