package cardpay

import (
	"context"
	"net/http"
	"time"

	"github.com/paygrid/paygrid/grid"
)

// fillFor is how long a list goes on searching to fill its page, before it hands out a cursor.
const fillFor = 2 * time.Second

type page struct {
	Payments []payment `json:"payments"`
	Next     string    `json:"next,omitempty"`
}

func (s *service) list(r *http.Request) (page, error) {
	l, err := parseListing(r.URL.Query())
	if err != nil {
		return page{}, err
	}
	l.filters = append(l.filters, ownFilters(r.Context())...)
	// A list that began under format 1 goes on in that order. Only its cursors are numbers.
	if l.ordered = s.host.Format() >= 2 && !isDigits(l.cursor, 1, 20); !l.ordered && l.ofRefunds {
		return page{}, errOldFormat("refund_prefix")
	}
	answer := page{Payments: []payment{}, Next: l.cursor}
	for started := time.Now(); ; {
		entries, next, err := s.search(r.Context(), &l, answer.Next, l.limit-len(answer.Payments))
		if err != nil {
			return page{}, err
		}
		for _, entry := range entries {
			if at := entry.Value.CreatedAt; !at.Before(l.from) && (l.until.IsZero() || at.Before(l.until)) {
				answer.Payments = append(answer.Payments, entry.Value.view())
			}
		}
		if answer.Next = next; next == "" || len(answer.Payments) >= l.limit || time.Since(started) > fillFor {
			return answer, nil
		}
	}
}

func (s *service) search(ctx context.Context, l *listing, cursor string, limit int) ([]grid.Entry[string, record], string, error) {
	source := s.payments
	if l.marked || l.reversing && !l.ordered {
		source = s.unsettled
	}
	if !l.ordered {
		return source.Page(ctx, cursor, limit, l.filters...)
	}
	return source.PageDown(ctx, "created_at", cursor, limit, l.indexedFilters()...)
}
