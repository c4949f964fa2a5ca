package qrpay

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/endpoint"
)

const (
	merchantsPath = "/v1/qr/merchants"
	sessionsPath  = "/v1/qr/sessions"
	paymentsPath  = "/v1/qr/payments"
	pageSize      = 1000
)

func (s *service) serveHTTP() error {
	const merchantPath = merchantsPath + "/{id}"
	nothing, body := &plugin.Input{}, &plugin.Input{Body: true}
	cursor, amount := &plugin.Input{Params: []string{"cursor"}}, &plugin.Input{Params: []string{"amount"}}
	keyed := &plugin.Input{Body: true, Headers: []string{"Idempotency-Key"}}
	return endpoint.Add(s.host, []plugin.Route{
		{Pattern: "GET " + merchantsPath, Summary: "List QR merchants", Tenants: true, Input: cursor, Handler: endpoint.Answer(s.listMerchants)},
		{Pattern: "PUT " + merchantPath, Summary: "Register or change a QR merchant", Admin: true, Input: body, Handler: endpoint.Answer(s.putMerchant)},
		{Pattern: "GET " + merchantPath, Summary: "Look up a QR merchant", Tenants: true, Input: nothing, Handler: endpoint.Answer(s.getMerchant)},
		{Pattern: "DELETE " + merchantPath, Summary: "Remove a QR merchant", Admin: true, Input: nothing, Handler: endpoint.Answer(s.removeMerchant)},
		{Pattern: "GET " + merchantPath + "/code", Summary: "Issue a merchant's code as text", Tenants: true, Input: amount, Handler: endpoint.Answer(s.getCode)},
		{Pattern: "GET " + merchantPath + "/code.png", Summary: "Issue a merchant's code as an image", Tenants: true, Input: amount, Handler: s.serveImage},
		{Pattern: "GET " + merchantPath + "/payments", Summary: "List a merchant's QR payments, newest first", Tenants: true, Input: cursor, Handler: endpoint.Answer(s.listPayments)},
		{Pattern: "POST " + sessionsPath, Summary: "Scan a code, with a customer's token", Public: true, Input: body, Handler: s.forCustomer(s.postScan)},
		{Pattern: "POST " + sessionsPath + "/{id}/payment", Summary: "Pay, with a customer's token", Public: true, Input: keyed, Handler: s.forCustomer(s.postPayment)},
		{Pattern: "GET " + sessionsPath + "/{id}/payment", Summary: "Look up a payment, with a customer's token", Public: true, Input: nothing, Handler: s.forCustomer(s.getPayment)},
		{Pattern: "GET " + paymentsPath + "/marked", Summary: "List the QR payments that need an operator", Input: cursor, Handler: endpoint.Answer(s.listMarked)},
		{Pattern: "GET /v1/qr/summary", Summary: "Sum up the QR payments that need an operator", Input: nothing, Handler: endpoint.Answer(s.summarize)},
		{Pattern: "POST " + paymentsPath + "/{id}/settle", Summary: "Decide a marked QR payment", Action: "qr.settle", Admin: true, Input: body, Handler: endpoint.Answer(s.settle)},
	})
}

func (s *service) forCustomer(act func(r *http.Request, customer string) (int, any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && s.host.Standby() { // before the token, which may need keys to be fetched
			plugin.WriteError(w, grid.ErrStandby)
			return
		}
		current, done := s.setup.Use()
		defer done()
		customer, err := current.customerOf(r)
		if errors.Is(err, errBadToken) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="qrpay"`)
		}
		if err != nil {
			plugin.WriteError(w, err)
			return
		}
		endpoint.Answer(func(r *http.Request) (int, any, error) { return act(r, customer) })(w, r)
	}
}

func (s *service) postScan(r *http.Request, customer string) (int, any, error) {
	var body struct {
		Payload string `json:"payload"`
	}
	if err := plugin.ReadJSON(r, &body); err != nil {
		return 0, nil, err
	}
	opened, err := s.scan(r.Context(), customer, body.Payload)
	return http.StatusCreated, opened, err
}

func (s *service) postPayment(r *http.Request, customer string) (int, any, error) {
	key, err := idempotency.Key(r)
	if err != nil {
		return 0, nil, err
	}
	var body struct {
		Amount json.RawMessage `json:"amount"` // so that whatever the customer typed is a bad amount, not bad JSON
	}
	if err := plugin.ReadJSON(r, &body); err != nil {
		return 0, nil, err
	}
	amount, err := strconv.ParseInt(string(body.Amount), 10, 64)
	if err != nil || amount < 1 {
		return 0, nil, errBadAmount
	}
	p, err := s.pay(r.Context(), key, order{Session: r.PathValue("id"), Customer: customer, Amount: amount})
	if p.Status != paid {
		return http.StatusPaymentRequired, p, err
	}
	return http.StatusCreated, p, err
}

func (s *service) getPayment(r *http.Request, customer string) (int, any, error) {
	p, err := s.paymentIn(r.Context(), customer, r.PathValue("id"))
	return http.StatusOK, p, err
}

type merchantPage struct {
	Merchants []merchant `json:"merchants"`
	Next      string     `json:"next,omitempty"`
}

func (s *service) listMerchants(r *http.Request) (int, any, error) {
	entries, next, err := s.merchants.Page(r.Context(), r.URL.Query().Get("cursor"), pageSize)
	page := merchantPage{Merchants: []merchant{}, Next: next}
	for _, entry := range entries {
		if entry.Value.isShownIn(r.Context()) {
			page.Merchants = append(page.Merchants, entry.Value)
		}
	}
	return http.StatusOK, page, err
}

func (s *service) putMerchant(r *http.Request) (int, any, error) {
	var m merchant
	if err := plugin.ReadJSON(r, &m); err != nil {
		return 0, nil, err
	}
	m, err := s.register(r.Context(), r.PathValue("id"), m)
	return http.StatusOK, m, err
}

func (s *service) getMerchant(r *http.Request) (int, any, error) {
	m, err := s.merchant(r.Context(), r.PathValue("id"))
	return http.StatusOK, m, err
}

func (s *service) removeMerchant(r *http.Request) (int, any, error) {
	m, err := s.merchant(r.Context(), r.PathValue("id"))
	if err == nil {
		auditMerchant(r.Context(), m, merchant{})
		_, err = s.merchants.Remove(r.Context(), m.ID)
	}
	return http.StatusNoContent, nil, err
}

type issuedCode struct {
	Payload string `json:"payload"`
}

func (s *service) issue(r *http.Request) (string, error) {
	m, err := s.merchant(r.Context(), r.PathValue("id"))
	if err != nil {
		return "", err
	}
	var amount int64
	if query := r.URL.Query(); query.Has("amount") {
		if amount, err = strconv.ParseInt(query.Get("amount"), 10, 64); err != nil {
			return "", errBadAmount
		} else if err := m.takes(amount); err != nil {
			return "", err
		}
	}
	return m.payload(s.setup.Load().Scheme, amount)
}

func (s *service) getCode(r *http.Request) (int, any, error) {
	payload, err := s.issue(r)
	return http.StatusOK, issuedCode{payload}, err
}

func (s *service) serveImage(w http.ResponseWriter, r *http.Request) {
	var image []byte
	payload, err := s.issue(r)
	if err == nil {
		image, err = asPNG(payload)
	}
	if err != nil {
		plugin.WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", "image/png")
	_, _ = w.Write(image) // a caller that has gone cannot be told
}
