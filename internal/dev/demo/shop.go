package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

const (
	paymentsPerSecond = 200
	tills             = 256
	abandonEvery      = 10
	busyMerchant      = "KIOSK" // has a limit of one payment in flight, and gets them in bursts

	// firstAmount plus its index is a payment's amount. That finds it in the acquirer's ledger
	// without taking the grid's word for anything.
	firstAmount = 1000
)

// An ending is the last thing that the caller learned about a payment.
type ending int

const (
	notEnded   ending = iota
	confirmed         // the confirm was acknowledged, and for a hold a capture
	letGo             // held, and then voided or never captured
	abandoned         // authorized, and left so on purpose
	tooLate           // authorized, and the confirm was refused
	declined          // by the acquirer
	limited           // refused by a limit
	unanswered        // the grid said that it is reversing it
	endings
)

// A sale is what the grid has acknowledged of a payment.
type sale struct {
	ending
	captured, refunded int64
}

// A shop is the calling system: it pays through any node, and tries the next when one fails.
type shop struct {
	cluster *localcluster.Cluster
	client  *http.Client

	mu    sync.Mutex
	sales []sale
}

func newShop(cluster *localcluster.Cluster, payments int) *shop {
	return &shop{
		cluster: cluster, sales: make([]sale, payments),
		client: &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: tills}},
	}
}

func (s *shop) close() { s.client.CloseIdleConnections() }

func paymentID(index int) string { return fmt.Sprintf("order-%05d", index) }

func amountOf(index int) int64 { return int64(firstAmount + index) }

func (s *shop) progress() (counts [endings]int, ended int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sale := range s.sales {
		counts[sale.ending]++
	}
	return counts, len(s.sales) - counts[notEnded]
}

// sell makes the payments from first up to end.
func (s *shop) sell(ctx context.Context, first, end int) error {
	group, selling := errgroup.WithContext(ctx)
	group.SetLimit(tills)
	pace := rate.NewLimiter(paymentsPerSecond, paymentsPerSecond/10) // the burst makes up for late wake-ups
	for index := first; index < end && pace.Wait(selling) == nil; index++ {
		group.Go(func() error {
			sale, err := s.pay(selling, index)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.sales[index] = sale
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (s *shop) pay(ctx context.Context, index int) (sale, error) {
	plan := planOf(index)
	merchant := fmt.Sprintf("M%03d", index%50)
	if index%100 >= 96 {
		merchant = busyMerchant
	}
	body := fmt.Sprintf(`{"id":%q,"system":"shop","merchant":%q,"amount":%d,"currency":"JPY",`+
		`"card":{"number":"4111111111111111","expiry":"3012","cvv":"737"}%s}`, paymentID(index), merchant, amountOf(index), plan.terms())
	answer, err := s.insist(ctx, index, http.MethodPost, "", body, func(a reply) bool {
		return a.code == http.StatusTooManyRequests || a.status != "" && a.status != "authorizing"
	})
	switch {
	case err != nil:
		return sale{}, err
	case answer.code == http.StatusTooManyRequests:
		return sale{ending: limited}, nil
	case answer.status == "declined":
		return sale{ending: declined}, nil
	case answer.status != "authorized":
		return sale{ending: unanswered}, nil
	case index%abandonEvery == 0:
		return sale{ending: abandoned}, nil
	}
	if taken, err := s.act(ctx, index, "confirm", ""); !taken {
		return sale{ending: tooLate}, err
	}
	return s.follow(ctx, index, plan)
}

// finalBooks waits until the grid has finished with a payment. They have no status for one that the
// grid does not know, and are those so far when ctx ends.
func (s *shop) finalBooks(ctx context.Context, index int) (books, error) {
	answer, err := s.insist(ctx, index, http.MethodGet, "/"+paymentID(index), "", func(a reply) bool {
		return a.code == http.StatusNotFound || a.finished()
	})
	if answer.status != "" {
		return answer.books, nil
	}
	return books{}, err
}

type reply struct {
	code  int
	books // if the body was a payment
}

// insist repeats a request, on one node after another, until its answer is final. Every card
// payment route is safe to repeat.
func (s *shop) insist(ctx context.Context, index int, method, path, body string, final func(reply) bool) (last reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for turn := index; ; turn++ {
		url := s.cluster.Nodes[turn%len(s.cluster.Nodes)].URL + "/v1/card/payments" + path
		if answer, err := s.send(ctx, method, url, body); err == nil {
			if last = answer; final(answer) {
				return answer, nil
			}
		}
		if !wait.For(ctx, 100*time.Millisecond) {
			return last, fmt.Errorf("%s got no final answer to %s %s; the last was %d: %w", paymentID(index), method, url, last.code, ctx.Err())
		}
	}
}

func (s *shop) send(ctx context.Context, method, url, body string) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	var decoded struct {
		books
		Status any // a number in a problem
	}
	err = json.NewDecoder(response.Body).Decode(&decoded)
	decoded.status, _ = decoded.Status.(string)
	return reply{code: response.StatusCode, books: decoded.books}, err
}
