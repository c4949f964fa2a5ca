package simulator

import (
	"encoding/csv"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/httpjson"
)

const maxRequest = 64 << 10

// Handler serves the JSON protocol, and the ledger at /ledger and /ledger.csv.
func (a *Acquirer) Handler() http.Handler {
	routes := http.NewServeMux()
	for _, path := range []string{"authorizations", httpjson.MerchantAuthorizations, httpjson.Verifications, httpjson.Holds} {
		routes.Handle("POST /"+path, a.answerJSON(func(r httpjson.Request) verdict {
			if r.Card == nil || (r.Amount == 0) != (path == httpjson.Verifications) {
				return verdict{code: "30"}
			}
			entry := Entry{Reference: r.Reference, Merchant: r.Merchant, Amount: r.Amount, Hold: path == httpjson.Holds}
			return a.authorize(r.Reference, r.Card.Number, entry)
		}))
	}
	routes.Handle("POST /reversals", a.answerJSON(func(r httpjson.Request) verdict {
		return a.reverse(r.Reference, r.Amount)
	}))
	routes.Handle("POST /releases", a.answerJSON(func(r httpjson.Request) verdict {
		return a.release(r.Reference, r.Amount, r.CapturedAmount)
	}))
	for path, move := range map[string]func(key, reference string, amount int64) verdict{"refunds": a.refund, "captures": a.capture} {
		routes.Handle("POST /"+path, a.answerJSON(func(r httpjson.Request) verdict {
			v := move(r.OriginalReference, r.Reference, r.Amount)
			if v.code == "94" {
				v.code = "00"
			}
			return v
		}))
	}
	routes.HandleFunc("GET /ledger", func(w http.ResponseWriter, _ *http.Request) { plugin.WriteJSON(w, http.StatusOK, a.Ledger()) })
	routes.HandleFunc("GET /ledger.csv", a.writeCSV)
	return routes
}

func (a *Acquirer) answerJSON(rule func(httpjson.Request) verdict) http.HandlerFunc {
	results := map[string]string{"00": "approved", "85": "approved", httpjson.PartialCode: "approved", "05": "declined", "30": "declined", "25": "not_found"}
	return func(w http.ResponseWriter, r *http.Request) {
		var request httpjson.Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&request); err != nil {
			http.Error(w, "the body is no JSON request", http.StatusBadRequest)
			return
		}
		v := a.decide(r.Context(), func() verdict { return rule(request) })
		if v.lost {
			panic(http.ErrAbortHandler) // net/http's way to hang up without an answer
		}
		plugin.WriteJSON(w, http.StatusOK, httpjson.Answer{Result: results[v.code], Code: v.code, ApprovalCode: v.approvalCode})
	}
}

// writeCSV leaves out the merchant: it is the caller's text, and this file is for spreadsheets.
func (a *Acquirer) writeCSV(w http.ResponseWriter, _ *http.Request) {
	rows := [][]string{{"reference", "amount", "status", "time"}}
	add := func(reference string, amount int64, status string, at time.Time) {
		if _, err := strconv.ParseUint(reference, 10, 64); err != nil {
			reference = "'" + reference
		}
		rows = append(rows, []string{reference, strconv.FormatInt(amount, 10), status, at.Format(time.RFC3339)})
	}
	for _, entry := range a.Ledger() {
		switch {
		case entry.Amount == 0: // a card check moves nothing
		case entry.Status != "approved":
			add(entry.Reference, entry.Amount, entry.Status, entry.Time)
		case !entry.Hold: // a hold is no charge, and its captures have their own lines
			add(entry.Reference, entry.charged(), entry.Status, entry.Time)
		}
		for _, capture := range entry.Captures {
			add(capture.Reference, capture.Amount, "captured", capture.Time)
		}
		for _, refund := range entry.Refunds {
			add(refund.Reference, refund.Amount, "refunded", refund.Time)
		}
	}
	w.Header().Set("Content-Type", "text/csv")
	_ = csv.NewWriter(w).WriteAll(rows) // the reader has gone
}
