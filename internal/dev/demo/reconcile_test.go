package demo

import (
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

func TestTheReconciliationNoticesEachKindOfFault(t *testing.T) {
	for _, c := range []struct {
		sale          ending
		grid          string
		acquirer      []string
		reversedAfter time.Duration
		want          string
	}{
		{confirmed, "confirmed", []string{"approved"}, 0, ""},
		{abandoned, "reversed", []string{"reversed"}, confirmWithin, ""},
		{unanswered, "reversed", nil, 0, ""},
		{limited, "", nil, 0, ""},
		{confirmed, "confirmed", []string{"reversed"}, 0, "reversed all the same"},
		{abandoned, "reversed", []string{"approved"}, 0, "never reversed"},
		{confirmed, "authorized", []string{"approved"}, 0, "forgotten"},
		{declined, "", []string{"declined"}, 0, "forgotten"},
		{confirmed, "confirmed", []string{"reversed", "approved"}, 0, "twice"},
		{limited, "reversed", []string{"reversed"}, 0, "sent all the same"},
		{abandoned, "reversed", []string{"reversed"}, time.Second, "early"},
		{confirmed, "confirmed", nil, 0, "another status"},
		{unanswered, "reversing", nil, 0, "never finished"},
	} {
		var ledger []localcluster.LedgerEntry
		now := time.Now()
		for _, status := range c.acquirer {
			ledger = append(ledger, localcluster.LedgerEntry{Amount: firstAmount, Status: status, Requests: 1, Time: now, ReversedAt: now.Add(c.reversedAfter)})
		}
		got := strings.Join(compare([]sale{{ending: c.sale}}, []books{{status: c.grid}}, ledger).mismatches, "")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestTheReconciliationNoticesAYenOutOfPlace(t *testing.T) {
	for want, spoil := range map[string]func(*books, *localcluster.LedgerEntry){
		"":                 func(*books, *localcluster.LedgerEntry) {},
		"and 301 captured": func(_ *books, e *localcluster.LedgerEntry) { e.Captured++ },
		"and 99 refunded":  func(_ *books, e *localcluster.LedgerEntry) { e.Refunded-- },
		"still has 1 held": func(_ *books, e *localcluster.LedgerEntry) { e.Held++ },
		"request refused":  func(_ *books, e *localcluster.LedgerEntry) { e.Refused++ },
		"released:699":     func(b *books, _ *localcluster.LedgerEntry) { b.Reversal.Amount-- },
	} {
		b := books{
			status: "confirmed", Capture: "manual", Amount: firstAmount,
			Captures: []transfer{{"captured", 300}}, Refunds: []transfer{{"refunded", 100}}, Reversal: transfer{"reversed", 700},
		}
		entry := localcluster.LedgerEntry{Amount: firstAmount, Status: "approved", Requests: 1, Captured: 300, Released: 700, Refunded: 100}
		spoil(&b, &entry)
		got := strings.Join(compare([]sale{{confirmed, 300, 100}}, []books{b}, []localcluster.LedgerEntry{entry}).mismatches, "")
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}
