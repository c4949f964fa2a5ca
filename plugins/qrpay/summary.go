package qrpay

import (
	"net/http"

	"github.com/paygrid/paygrid/plugins/internal/exposure"
)

// A summary is the money that needs an operator.
type summary struct {
	Marked   exposure.Sums      `json:"marked"`
	AtLeast  bool               `json:"at_least,omitempty"` // there are more marks than were counted
	Findings []exposure.Finding `json:"findings"`
}

// summarize reads one page of the marks, which have a map of their own.
func (s *service) summarize(r *http.Request) (int, any, error) {
	marks, next, err := s.debits.Marks(r.Context(), "", markedPageSize)
	sums := summary{Marked: exposure.Sums{}, AtLeast: next != "", Findings: []exposure.Finding{}}
	seen, level, text := map[string]bool{}, exposure.Warning, "Marked for an operator: "
	for _, m := range marks {
		p := paymentOf(m.Call)
		if !seen[p.ID] { // a payment can have two marks
			sums.Marked.Add(exposure.Sum{Currency: p.Currency, Payments: 1, Amount: p.Amount})
		}
		// A pending one may have been debited, and the marks that were not read may be of such.
		if seen[p.ID] = true; p.Status == pending || sums.AtLeast {
			level = exposure.Danger
		}
	}
	if sums.AtLeast {
		text += "at least "
	}
	if len(marks) > 0 || sums.AtLeast {
		sums.Findings = append(sums.Findings, exposure.Finding{Level: level, Text: text + sums.Marked.Describe("QR") + "."})
	}
	return http.StatusOK, sums, err
}
