package cardpay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/grid"
)

const workPath, workPageSize = "/v1/card/work", 50

// A workItem is a payment that is marked, or whose reversal does not get through.
type workItem struct {
	Payment payment `json:"payment"`
	AtRisk  bool    `json:"at_risk"`
	AtStake int64   `json:"at_stake"` // in minor units
	// SettleEnds names what a settle would end with nothing more sent: a reversal, capture or refund.
	SettleEnds string `json:"settle_ends,omitempty"`
}

type workPage struct {
	Work []workItem `json:"work"`
	Next string     `json:"next,omitempty"`
}

func (s *service) workOn(r *record) workItem {
	item := workItem{Payment: r.view(), AtRisk: r.atRisk(), AtStake: r.Amount}
	if r.owesReversal() {
		item.AtStake = r.toReverse()
	}
	if r.reversalNeedsOperator() {
		item.SettleEnds = "reversal"
	}
	for _, k := range kinds {
		var amount int64
		for _, f := range s.markedTransfers(r, k) {
			if amount += f.Amount; f.open() || f.Retained {
				item.SettleEnds = k.name
			}
		}
		if amount == 0 && r.Attention == k.declined {
			amount = sumOf(*k.of(&r.payment), func(f transfer) bool { return f.Status == declined })
		}
		item.AtStake = cmp.Or(amount, item.AtStake)
	}
	return item
}

// A position orders the work list, and is its cursor.
type position struct {
	created int64
	id      string
}

func (p *payment) position() position { return position{p.CreatedAt.UnixMilli(), p.ID} }

func (a position) compare(b position) int {
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.id, b.id))
}

// listWork gives the oldest first. No index is read upwards, so it reads all the work and keeps a page.
func (s *service) listWork(r *http.Request) (workPage, error) {
	ctx, query, page := r.Context(), r.URL.Query(), workPage{Work: []workItem{}}
	if query.Has("id") {
		if len(query) > 1 {
			return page, invalid("id", "takes no other parameter beside it")
		}
		return s.workOnOne(ctx, query.Get("id"))
	}
	filter := grid.Or(isMarked, isAtRisk)
	if query.Has("at_risk") {
		if filter = isAtRisk; query.Get("at_risk") != "true" {
			return page, invalid("at_risk", "can only be true")
		}
	}
	cursor := query.Get("cursor")
	millis, id, _ := strings.Cut(cursor, ":")
	created, err := strconv.ParseInt(millis, 36, 64) // in base 10 it could pass for a card number
	if cursor != "" && (err != nil || id == "") {
		return page, invalid("cursor", "must be the next of an earlier page")
	}
	var oldest []*record
	for entry, err := range s.unsettled.Entries(ctx, append(ownFilters(ctx), filter)...) {
		if err != nil {
			return page, err
		}
		if at := entry.Value.position(); cursor == "" || at.compare(position{created, id}) > 0 {
			i, _ := slices.BinarySearchFunc(oldest, at, func(r *record, at position) int { return r.position().compare(at) })
			oldest = slices.Insert(oldest, i, &entry.Value)
			oldest = oldest[:min(len(oldest), workPageSize+1)]
		}
	}
	if len(oldest) > workPageSize {
		oldest = oldest[:workPageSize]
		last := oldest[workPageSize-1].position()
		page.Next = strconv.FormatInt(last.created, 36) + ":" + last.id
	}
	for _, r := range oldest {
		page.Work = append(page.Work, s.workOn(r))
	}
	return page, nil
}

func (s *service) workOnOne(ctx context.Context, id string) (workPage, error) {
	page := workPage{Work: []workItem{}}
	if id == "" || len(id) > maxIdentifier {
		return page, invalid("id", "must be 1 to %d characters", maxIdentifier)
	}
	r, _, err := s.load(ctx, id)
	if errors.Is(err, errNoPayment) {
		return page, nil
	}
	if r.Attention != "" || r.atRisk() {
		page.Work = append(page.Work, s.workOn(&r))
	}
	return page, err
}
