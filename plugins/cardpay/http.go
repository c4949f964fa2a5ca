package cardpay

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"

	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/endpoint"
)

const (
	paymentsPath  = "/v1/card/payments"
	migrationPath = "/v1/card/migration"
)

func (s *service) serveHTTP() error {
	nothing, body := &plugin.Input{}, &plugin.Input{Body: true}
	routes := []plugin.Route{
		{Pattern: "POST " + paymentsPath, Summary: "Authorize a card payment", Input: body, Handler: s.serveAuthorize},
		{Pattern: "GET " + paymentsPath, Summary: "List card payments", Input: &plugin.Input{Params: listParams}, Handler: endpoint.Fixed(http.StatusOK, s.list)},
		{Pattern: "GET " + paymentsPath + "/{id}", Summary: "Look up a card payment", Input: nothing, Handler: onPayment(http.StatusOK, s.lookUp)},
		{Pattern: "POST " + paymentsPath + "/{id}/confirm", Summary: "Confirm a card payment", Input: nothing, Handler: onPayment(http.StatusOK, s.confirm)},
		{Pattern: "POST " + paymentsPath + "/{id}/replay-confirm", Summary: "Repeat a confirm that a restore has lost", Admin: true, Input: nothing, Handler: onPayment(http.StatusOK, s.replayConfirm)},
		{Pattern: "POST " + paymentsPath + "/{id}/settle", Summary: "Close a card payment that needed attention", Action: "card.settle", Admin: true, Input: nothing, Handler: onPayment(http.StatusOK, s.settle)},
		{Pattern: "POST " + paymentsPath + "/{id}/cancel", Summary: "Reverse a card payment now", Action: "card.cancel", Input: nothing, Handler: onPayment(http.StatusAccepted, s.cancel)},
		{Pattern: "POST " + paymentsPath + "/{id}/refunds", Summary: "Refund a confirmed card payment", Action: "card.refund", Input: body, Handler: s.serveRefund},
		{Pattern: "POST " + paymentsPath + "/{id}/captures", Summary: "Capture a held card payment", Action: "card.capture", Input: body, Handler: s.serveCapture},
		{Pattern: "GET " + summaryPath, Summary: "Sum up the reversals that are owed and the marked payments", Input: nothing, Handler: endpoint.Fixed(http.StatusOK, s.summarize)},
		{Pattern: "GET " + workPath, Summary: "List the card payments that need an operator, oldest first", Input: &plugin.Input{Params: []string{"id", "at_risk", "cursor"}}, Handler: endpoint.Fixed(http.StatusOK, s.listWork)},
		{Pattern: "GET " + tokensPath + "/{token}", Summary: "Look up a saved card", Input: nothing, Handler: endpoint.Fixed(http.StatusOK, s.showCard)},
		{Pattern: "DELETE " + tokensPath + "/{token}", Summary: "Forget a saved card", Input: nothing, Handler: endpoint.Answer(s.forgetCard)},
	}
	for i := range routes {
		routes[i].Tenants = !routes[i].Admin
	}
	routes = append(routes, plugin.Route{
		Pattern: "GET " + acquirersPath, Summary: "List the acquirers, with what each is owed", Input: nothing, Handler: endpoint.Fixed(http.StatusOK, s.listAcquirers),
	})
	if s.migration != nil {
		routes = append(routes,
			plugin.Route{Pattern: "GET " + migrationPath, Summary: "Show the migration's phase", Input: nothing, Handler: endpoint.Fixed(http.StatusOK, s.showPhase)},
			plugin.Route{Pattern: "PUT " + migrationPath, Summary: "Switch the migration's phase", Admin: true, Input: body, Handler: endpoint.Fixed(http.StatusOK, s.switchPhase)},
			plugin.Route{Pattern: "GET " + migrationPath + "/differences", Summary: "Compare the grid with the old system's table", Admin: true, Input: nothing, Handler: endpoint.Fixed(http.StatusOK, s.compareWithTable)},
		)
	}
	return endpoint.Add(s.host, s.unlessStandby(routes))
}

func (s *service) serveAuthorize(w http.ResponseWriter, r *http.Request) {
	var (
		q   request
		key string
	)
	err := plugin.ReadJSON(r, &q)
	if err == nil && q.ID == "" {
		q.ID, key, err = idFromKey(r, q.System)
	}
	var payment record
	if err == nil {
		payment, err = s.take(r.Context(), &q, key)
	}
	if err != nil {
		plugin.WriteError(w, err)
		return
	}
	status := http.StatusOK // a repeat of a payment that has moved on
	switch payment.Status {
	case authorized, verified:
		status = http.StatusCreated
	case declined:
		status = http.StatusPaymentRequired
	case reversing:
		status = http.StatusGatewayTimeout
	}
	writePayment(w, status, &payment)
}

func writePayment(w http.ResponseWriter, status int, r *record) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(r.encodeView(), '\n')) // a caller that has gone cannot be told
}

func (s *service) serveRefund(w http.ResponseWriter, r *http.Request) {
	var q transferRequest
	if err := plugin.ReadJSON(r, &q); err != nil {
		plugin.WriteError(w, err)
		return
	}
	s.serveTransfer(w, r, refunds, q)
}

type captureRequest struct {
	ID     string `json:"id"`
	Amount int64  `json:"amount"`
	Final  *bool  `json:"final"`
}

func (q captureRequest) transfer() transferRequest {
	return transferRequest{q.ID, q.Amount, q.Final == nil || *q.Final}
}

func (s *service) serveCapture(w http.ResponseWriter, r *http.Request) {
	var q captureRequest
	if err := plugin.ReadJSON(r, &q); err != nil {
		plugin.WriteError(w, err)
		return
	}
	s.serveTransfer(w, r, captures, q.transfer())
}

func (s *service) serveTransfer(w http.ResponseWriter, r *http.Request, k *kind, q transferRequest) {
	onPayment(http.StatusAccepted, func(ctx context.Context, id string) (_ record, err error) {
		var key string
		if q.ID == "" {
			if q.ID, key, err = idFromKey(r, id); err != nil {
				return record{}, err
			}
		}
		auditTransfer(ctx, k, q)
		return s.transferUnlessExposing(ctx, k, id, q, key)
	})(w, r)
}

// idFromKey lets an Idempotency-Key stand in for an ID, which already makes a request safe to
// repeat. It returns "" without the header. The same key in another scope gives another ID.
func idFromKey(r *http.Request, scope string) (id, key string, err error) {
	if r.Header.Get("Idempotency-Key") == "" {
		return "", "", nil
	}
	key, err = idempotency.Key(r)
	sum := sha256.Sum256([]byte(key + "\n" + scope)) // a key holds no line break
	return "key-" + hex.EncodeToString(sum[:16]), key, err
}

func onPayment(status int, action func(ctx context.Context, id string) (record, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if id := r.PathValue("id"); len(id) > maxIdentifier {
			plugin.WriteError(w, errNoPayment)
		} else if payment, err := action(r.Context(), id); err != nil {
			plugin.WriteError(w, err)
		} else {
			auditPayment(r.Context(), &payment)
			writePayment(w, status, &payment)
		}
	}
}
