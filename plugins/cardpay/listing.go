package cardpay

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

const (
	maxPage = 1000
	// maxReferences find so few payments that the planner takes their index before any other. From
	// 128 on it would rather follow one that is in order, such as that by status, through all history.
	maxReferences = 100
)

var (
	// A payment whose status is missing here is in no list by time.
	paymentStatuses = []string{authorizing, authorized, verified, held, confirmed, declined, reversing, reversed}

	indexedParams = []string{"status", "system", "merchant", "amount", "last4", "approval_code", "reference", "refund_prefix", metadataParam + "*"}
	listParams    = append([]string{"acquirer", "attention", "from", "until", "limit", "cursor"}, indexedParams...)
)

const createdAt, metadataParam = grid.Field("created_at"), "metadata."

// A listing is the query of GET /v1/card/payments.
type listing struct {
	filters     []grid.Predicate
	from, until time.Time // exact; filters has them to the second
	cursor      string
	limit       int

	marked, reversing bool // only such payments can pass
	ofRefunds         bool
	indexed           bool // some filter has an index
	ordered           bool // newest first
}

func parseListing(query url.Values) (listing, error) {
	l := listing{limit: 100}
	for name := range query {
		if err := l.set(name, query.Get(name)); err != nil {
			return l, err
		}
		l.indexed = l.indexed || slices.Contains(indexedParams, name) || strings.HasPrefix(name, metadataParam)
	}
	if !l.until.IsZero() && l.until.Before(l.from) {
		return l, invalid("until", "lies before from")
	}
	return l, nil
}

// indexedFilters lets the index by status serve a list that no other does.
func (l *listing) indexedFilters() []grid.Predicate {
	if l.indexed {
		return l.filters
	}
	return append(slices.Clip(l.filters), grid.Where("status IN ?", paymentStatuses))
}

func (l *listing) set(name, value string) (err error) {
	if key, ok := strings.CutPrefix(name, metadataParam); ok {
		l.filters = append(l.filters, grid.Field("metadata_pairs[any]").Eq(key+"="+value))
		return checkMetadata(map[string]string{key: value})
	}
	var filter grid.Predicate
	switch name {
	case "cursor":
		l.cursor = value
		return plugin.RefuseCardNumber(name, value)
	case "limit":
		if l.limit, err = strconv.Atoi(value); err != nil || l.limit < 1 || l.limit > maxPage {
			return invalid(name, "must be from 1 to %d", maxPage)
		}
		return nil
	case "system", "merchant", "acquirer":
		filter = grid.Field(name).Eq(value)
	case "approval_code":
		if value == "" || len(value) > maxCode {
			return invalid(name, "must be 1 to %d characters", maxCode)
		}
		filter = grid.Field(name).Eq(value)
	case "amount":
		amount, err := strconv.ParseInt(value, 10, 64)
		if err != nil || amount < 0 || amount > maxAmount {
			return invalid(name, "must be a whole number from 0 to %d, in minor units: 1250 for 12.50", int64(maxAmount))
		}
		filter = grid.Field(name).Eq(amount)
	case "last4":
		if !isDigits(value, 4, 4) {
			return invalid(name, "must be the last 4 digits of a card number")
		}
		// A record of format 1 has only its masked card.
		filter = grid.And(grid.Or(grid.Field(name).Eq(value), ofFormat1), grid.Field("card").Like("%"+value))
	case "reference":
		references := strings.Split(strings.ReplaceAll(value, " ", ""), ",")
		if len(references) > maxReferences {
			return invalid(name, "takes at most %d, with commas between them", maxReferences)
		}
		filter = grid.Where("reference IN ? OR captures[any].reference IN ? OR refunds[any].reference IN ?", references, references, references)
	case "refund_prefix":
		if !isDigits(value, 4, 12) {
			return invalid(name, "must be the first 4 to 12 digits of a refund's or capture's reference")
		}
		filter, l.ofRefunds = grid.Where("refunds[any].reference LIKE ? OR captures[any].reference LIKE ?", value+"%", value+"%"), true
	case "status":
		if value = strings.ToLower(value); !slices.Contains(paymentStatuses, value) {
			return invalid(name, "must be one of %s", strings.Join(paymentStatuses, ", "))
		}
		filter, l.reversing = grid.Field(name).Eq(value), value == reversing
	case "attention":
		if !strings.EqualFold(value, "true") {
			return invalid(name, "can only be true")
		}
		filter, l.marked = isMarked, true
	case "from", "until":
		at, err := time.Parse(time.RFC3339, strings.Replace(value, " ", "+", 1)) // as a URL decodes the + of a zone
		if err != nil {
			return invalid(name, "must be a time such as 2026-12-25T00:00:00Z")
		}
		if name == "from" {
			filter, l.from = createdAt.Ge(secondOf(at)), at
		} else {
			filter, l.until = createdAt.Lt(secondOf(at.Add(time.Second-1))), at
		}
	default:
		return invalid("query", "%.40q is no filter", plugin.MaskCardNumbers(name))
	}
	l.filters = append(l.filters, filter)
	return nil
}

// secondOf is a bound for times, which are stored as text in UTC. Without its zone, a second sorts
// before all of its fractions.
func secondOf(at time.Time) string {
	if at = at.UTC(); at.Year() > 9999 { // which would sort before all
		return "9999-99"
	}
	return at.Format("2006-01-02T15:04:05")
}
