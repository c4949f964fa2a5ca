package faults

import (
	"net/http"
	"testing"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

func TestHoldsAreJudged(t *testing.T) {
	type ledgerEntry = localcluster.LedgerEntry
	sound := func(amount int64) (hold, ledgerEntry) {
		h := hold{
			sale:       sale{Amount: amount, Authorized: reply{Status: "authorized"}, Final: reply{Status: "confirmed"}},
			Confirming: at(1), Confirmed: reply{Code: http.StatusOK},
			Captures: []capture{{step: step{Asked: reply{Code: http.StatusAccepted}}, Amount: 300}},
		}
		h.Books = books{Captures: []bookedCapture{{300, "captured", "7"}}, CapturedAmount: 300, Reversal: booked{amount - 300, "reversed"}}
		return h, ledgerEntry{
			Amount: amount, Status: "approved", Requests: 1, Hold: true, Captured: 300, Released: amount - 300, Time: at(0), ReleasedAt: at(4),
			Captures: []localcluster.LedgerMovement{{Reference: "7", Amount: 300}},
		}
	}
	for want, spoil := range map[string]func(*hold, *ledgerEntry){
		"":                         func(*hold, *ledgerEntry) {},
		"made 2 times":             func(_ *hold, e *ledgerEntry) { e.Captures = append(e.Captures, e.Captures...) },
		"acknowledged, and never":  func(_ *hold, e *ledgerEntry) { e.Captures = nil },
		"refused, and made":        func(h *hold, _ *ledgerEntry) { h.Captures[0].Asked.Code = http.StatusConflict },
		"status or reference":      func(_ *hold, e *ledgerEntry) { e.Captures[0].Reference = "8" },
		"capture that nobody":      func(h *hold, _ *ledgerEntry) { h.Captures = nil },
		"as a sale":                func(_ *hold, e *ledgerEntry) { e.Hold = false },
		"release of what was":      func(_ *hold, e *ledgerEntry) { e.Refused = 1 },
		"still has 1 held":         func(_ *hold, e *ledgerEntry) { e.Held = 1 },
		"never finished":           func(h *hold, _ *ledgerEntry) { h.Books.Reversal.Status = "reversing" },
		"another status in":        func(h *hold, _ *ledgerEntry) { h.Final.Status = "reversed" },
		"699 released in the grid": func(h *hold, _ *ledgerEntry) { h.Books.Reversal.Amount-- },
		"released early":           func(_ *hold, e *ledgerEntry) { e.ReleasedAt = at(3) },
		"refund that nobody":       func(_ *hold, e *ledgerEntry) { e.Refunds = e.Captures },
	} {
		good, itsEntry := sound(2000)
		h, entry := sound(1000)
		spoil(&h, &entry)
		finds(t, judgeHolds([]hold{good, h}, []ledgerEntry{itsEntry, entry}), want)
	}
}
