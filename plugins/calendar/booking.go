package calendar

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const (
	maxLength = 31 * day
	maxNote   = 1000
)

// The states of a booking.
const (
	booked    = "booked"
	cancelled = "cancelled"
)

// A request asks for a booking.
type request struct {
	ID    string `json:"id"`
	Start string `json:"start"`
	End   string `json:"end"`
	Price *int64 `json:"price"` // the total that the customer was shown, if any other must be refused
	Note  string `json:"note"`
}

type booking struct {
	hold
	Space    string `json:"space"`
	Status   string `json:"status"`
	Price    int64  `json:"price"`
	Currency string `json:"currency"`
	Note     string `json:"note,omitempty"`
}

// A hold is the time that a booking takes.
type hold struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

func (h hold) overlaps(start, end time.Time) bool { return h.Start.Before(end) && start.Before(h.End) }

// A ledger has the holds that touch one UTC date. Its dates are not the space's, so that a change
// of time zone moves nothing.
type ledger []hold

// book returns the booking, and whether this call made it.
func (c *calendar) book(ctx context.Context, spaceID string, q *request) (b booking, made bool, err error) {
	if err := checkID(q.ID); err != nil {
		return b, false, err
	} else if len(q.Note) > maxNote {
		return b, false, problem.Invalid("note: the limit is 1,000 bytes")
	}
	retention := c.settings.Load().Retention
	err = untilSettled(func() error {
		r, sameRules, err := c.rulesOf(ctx, spaceID)
		if err != nil {
			return err
		}
		if b, err = q.parse(spaceID, r); err != nil {
			return err
		}
		txn := c.host.Grid().Txn()
		var inTheWay *hold
		// The ledgers are read before the booking. If its twin commits between the two, it is a repeat
		// and not a clash; if after both, the transaction fails and all is read again.
		err = c.editLedgers(ctx, txn, &b, retention, func(l ledger) ledger {
			if i := slices.IndexFunc(l, func(h hold) bool { return h.overlaps(b.Start, b.End) }); i >= 0 && inTheWay == nil {
				inTheWay = new(l[i])
			}
			return append(l, b.hold)
		})
		if err != nil {
			return err
		}
		if first, found, err := c.bookings.Get(ctx, key(spaceID, b.ID)); err != nil || found {
			if err == nil && (!first.Start.Equal(b.Start) || !first.End.Equal(b.End) || first.Note != b.Note || q.Price != nil && *q.Price != first.Price) {
				err = problem.New(http.StatusUnprocessableEntity, "id_reused", "this id was first used for another booking")
			}
			b, made = first, false
			return err
		}
		if err := cmp.Or(plugin.RefuseCardNumber("id", b.ID), plugin.RefuseCardNumber("note", b.Note)); err != nil {
			return err
		} else if b.Price, err = c.quote(r, b.Start, b.End); err != nil {
			return err
		} else if inTheWay != nil {
			return problem.Conflict("taken", "the space is booked from %s to %s", r.format(inTheWay.Start), r.format(inTheWay.End))
		} else if q.Price != nil && *q.Price != b.Price {
			return problem.Conflict("price_changed", "the price is %d, not %d", b.Price, *q.Price)
		}
		c.spaces.In(txn).Check(key(spaceID), sameRules)
		c.bookings.In(txn).Put(key(spaceID, b.ID), b, grid.IfAbsent(), grid.ExpiresAt(b.End.Add(retention)))
		made = true
		return c.commitChange(ctx, txn, spaceID)
	})
	return b, made, err
}

func (q *request) parse(spaceID string, r *rules) (b booking, err error) {
	b = booking{hold: hold{ID: q.ID}, Space: spaceID, Status: booked, Currency: r.currency, Note: q.Note}
	if b.Start, err = r.instant("start", q.Start); err != nil {
		return b, err
	}
	if b.End, err = r.instant("end", q.End); err != nil {
		return b, err
	}
	if length := b.End.Sub(b.Start); length <= 0 || length > maxLength {
		return b, problem.Invalid("end: must lie after start, by 31 days at most")
	}
	return b, nil
}

// quote returns the price of a time that is open, not past and not too far ahead.
func (c *calendar) quote(r *rules, start, end time.Time) (price int64, err error) {
	now := c.host.Now()
	if last := c.lastDate(r, now); isPast(start, now) {
		return 0, problem.Conflict("past", "start: %s is past", r.format(start))
	} else if dateOf(end.Add(-slotLength).In(r.zone)).After(last.Time) {
		return 0, problem.Conflict("too_far_ahead", "end: the last date that can be booked is %s", last)
	}
	for slot := start; slot.Before(end); slot = slot.Add(slotLength) {
		rate := r.rateAt(slot)
		if rate == nil {
			return 0, problem.Conflict("closed", "the space is closed at %s", r.format(slot))
		}
		price += rate.price
	}
	return price, nil
}

// isPast leaves the slot that has begun to someone at the door.
func isPast(start, now time.Time) bool { return !now.Before(start.Add(slotLength)) }

func (c *calendar) lastDate(r *rules, now time.Time) date {
	return dateOf(now.In(r.zone)).plus(c.settings.Load().HorizonDays)
}

func (r *rules) format(t time.Time) string { return t.In(r.zone).Format(time.RFC3339) }

func (c *calendar) cancel(ctx context.Context, spaceID, id string) (b booking, err error) {
	err = untilSettled(func() error {
		stored, found, unchanged, err := readVersion(ctx, c.bookings, key(spaceID, id))
		if b = stored; err != nil || b.Status == cancelled {
			return err
		} else if !found {
			return errNoBooking
		}
		b.Status = cancelled
		txn := c.host.Grid().Txn()
		c.bookings.In(txn).Put(key(spaceID, id), b, unchanged, grid.KeepTTL())
		err = c.editLedgers(ctx, txn, &b, c.settings.Load().Retention, func(l ledger) ledger {
			return slices.DeleteFunc(l, func(h hold) bool { return h.ID == id })
		})
		if err != nil {
			return err
		}
		return c.commitChange(ctx, txn, spaceID)
	})
	return b, err
}

// editLedgers adds a step for each ledger that a booking touches, which needs it to be unchanged.
func (c *calendar) editLedgers(ctx context.Context, txn *grid.Txn, b *booking, retention time.Duration, edit func(ledger) ledger) error {
	for _, d := range dateOf(b.Start.UTC()).through(dateOf(b.End.Add(-slotLength).UTC())) {
		at := key(b.Space, d.String())
		l, _, unchanged, err := readVersion(ctx, c.ledgers, at)
		if err != nil {
			return err
		}
		if l = edit(l); len(l) == 0 {
			c.ledgers.In(txn).Remove(at, unchanged)
		} else {
			c.ledgers.In(txn).Put(at, l, unchanged, grid.ExpiresAt(d.Add(day+retention)))
		}
	}
	return nil
}

// readLedgers returns, for each of a run of local dates, the holds that may touch it in any zone.
func (c *calendar) readLedgers(ctx context.Context, spaceID string, dates []date) ([]ledger, error) {
	keys := dateKeys(spaceID, dates[0].plus(-1).through(dates[len(dates)-1].plus(1)))
	stored, err := c.ledgers.GetMany(ctx, keys...)
	near := make([]ledger, len(dates))
	for i := range dates {
		near[i] = slices.Concat(stored[keys[i]], stored[keys[i+1]], stored[keys[i+2]])
	}
	return near, err
}

func dateKeys(spaceID string, dates []date) []string {
	keys := make([]string, len(dates))
	for i, d := range dates {
		keys[i] = key(spaceID, d.String())
	}
	return keys
}
