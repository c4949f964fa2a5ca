package faults

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

func judgeHolds(holds []hold, ledger []localcluster.LedgerEntry) (f Finding) {
	entries, endings := byAmount(ledger), map[string]int{}
	var captures, refunds int
	var captured, released int64
	for _, h := range holds {
		entry := entries[h.Amount]
		delete(entries, h.Amount)
		endings[h.Final.Status]++
		captures, refunds = captures+len(entry.Captures), refunds+len(entry.Refunds)
		captured, released = captured+entry.Captured, released+entry.Released
		if fault := cmp.Or(h.judgeCaptures(entry.Captures), h.judge(entry), h.judgeRefunds(entry.Refunds)); fault != "" {
			f.violated("order-%d %s (grid: %q, acquirer: %q)", h.Amount, fault, h.Final.Status, entry.Status)
		}
	}
	for amount := range entries {
		f.violated("the acquirer has an amount of %d that nobody asked for", amount)
	}
	if captures == 0 {
		f.violated(showsNothing + "no hold was captured")
	}
	f.Summary = fmt.Sprintf("%d holds: %s; %d captures, %d refunds; %d yen captured, %d released",
		len(holds), tally(endings), captures, refunds, captured, released)
	return f
}

func (h *hold) judgeCaptures(ledger []localcluster.LedgerMovement) string {
	references := map[int64][]string{}
	for _, c := range ledger {
		references[c.Amount] = append(references[c.Amount], c.Reference)
	}
	for _, c := range h.Captures {
		made := references[c.Amount]
		delete(references, c.Amount)
		switch {
		case len(made) > 1:
			return fmt.Sprintf("has a capture that was made %d times", len(made))
		case c.taken() && len(made) == 0:
			return "has a capture that was acknowledged, and never made"
		case !c.taken() && len(made) == 1:
			return "has a capture that was refused, and made"
		case c.taken() && !slices.Contains(h.Books.Captures, bookedCapture{c.Amount, "captured", made[0]}):
			return "has a capture with another status or reference in the grid than at the acquirer"
		}
	}
	if len(references) > 0 {
		return "has a capture that nobody asked for"
	}
	return ""
}

func (h *hold) judge(entry localcluster.LedgerEntry) string {
	approved := entry.Status == "approved" || entry.Status == "reversed"
	switch {
	case entry.Requests > 1:
		return "reached the acquirer twice"
	case approved && !entry.Hold:
		return "reached the acquirer as a sale"
	case entry.Refused > 0: // which a real one might have obeyed
		return "had a request refused, such as the release of what was captured"
	case entry.Held > 0:
		return fmt.Sprintf("still has %d held", entry.Held)
	case !h.Books.finished(h.Final.Status):
		return "was forgotten, or never finished"
	case h.Authorized.Status == "authorized" && !approved:
		return "was authorized without the acquirer's approval"
	case (entry.Captured > 0) != (h.Final.Status == "confirmed"), h.Final.Status == "declined" && entry.Status != "declined":
		return "has another status in the grid than at the acquirer"
	case h.Books.CapturedAmount != entry.Captured, approved && h.Books.Reversal.Amount != entry.Released:
		return fmt.Sprintf("has %d captured and %d released in the grid, and %d and %d at the acquirer",
			h.Books.CapturedAmount, h.Books.Reversal.Amount, entry.Captured, entry.Released)
	case h.releasedEarly(entry):
		return "was released early"
	}
	return ""
}

// releasedEarly judges a hold that only its deadline can have ended.
func (h *hold) releasedEarly(entry localcluster.LedgerEntry) bool {
	ended := h.Cancel != nil || slices.ContainsFunc(h.Captures, func(c capture) bool { return c.Final && c.taken() })
	earliest := entry.Time.Add(confirmWithin)
	if h.Confirmed.Code == http.StatusOK {
		earliest = h.Confirming.Add(captureWithin)
	}
	return h.Authorized.Status == "authorized" && !ended && entry.Released > 0 && entry.ReleasedAt.Before(earliest)
}
