package demo

import (
	"context"
	"fmt"
	"net/http"
)

// A plan is what the shop does with a payment once it is authorized and confirmed.
type plan struct {
	hold     bool
	captures []capture
	cancel   bool
	refund   int64
}

type capture struct {
	amount int64
	final  bool
}

// planOf makes one payment in four a hold. What its plan leaves over, the grid must release.
func planOf(index int) plan {
	switch index % 20 {
	case 1:
		return plan{refund: 250}
	case 3:
		return plan{hold: true, captures: []capture{{amountOf(index), true}}}
	case 7:
		return plan{hold: true, captures: []capture{{300, false}, {400, true}}, refund: 500}
	case 9:
		return plan{hold: true, captures: []capture{{600, false}}}
	case 13:
		return plan{hold: true, cancel: true}
	case 15:
		return plan{hold: true}
	}
	return plan{}
}

func (p plan) terms() string {
	if !p.hold {
		return ""
	}
	return fmt.Sprintf(`,"capture":"manual","capture_within":"%s"`, confirmWithin)
}

// follow carries a plan out, and returns what the grid has acknowledged of it.
func (s *shop) follow(ctx context.Context, index int, p plan) (sale, error) {
	done := sale{ending: confirmed}
	if p.hold {
		done.ending = letGo
	}
	for i, c := range p.captures {
		taken, err := s.act(ctx, index, "captures", fmt.Sprintf(`{"id":"parcel-%d","amount":%d,"final":%t}`, i, c.amount, c.final))
		if !taken {
			return done, err
		}
		done.ending, done.captured = confirmed, done.captured+c.amount
	}
	if p.cancel {
		_, err := s.act(ctx, index, "cancel", "")
		return done, err
	}
	if p.refund == 0 {
		return done, nil
	}
	taken, err := s.act(ctx, index, "refunds", fmt.Sprintf(`{"id":"return","amount":%d}`, p.refund))
	if taken {
		done.refunded = p.refund
	}
	return done, err
}

// act posts to one of a payment's routes, and reports whether the grid took the request.
func (s *shop) act(ctx context.Context, index int, route, body string) (bool, error) {
	answer, err := s.insist(ctx, index, http.MethodPost, "/"+paymentID(index)+"/"+route, body, func(a reply) bool { return a.code < 500 })
	return err == nil && answer.code < 300, err
}
