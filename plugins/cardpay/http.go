package cardpay

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

const (
	paymentsPath  = "/v1/card/payments"
	migrationPath = "/v1/card/migration"
	maxPage       = 1000
)

func (s *service) serveHTTP() error {
	routes := []plugin.Route{
		{Pattern: "POST " + paymentsPath, Summary: "Authorize a card payment", Handler: s.serveAuthorize},
		{Pattern: "GET " + paymentsPath, Summary: "List card payments", Handler: answering(s.list)},
		{Pattern: "GET " + paymentsPath + "/{id}", Summary: "Look up a card payment", Handler: onPayment(http.StatusOK, s.lookUp)},
		{Pattern: "POST " + paymentsPath + "/{id}/confirm", Summary: "Confirm a card payment", Handler: onPayment(http.StatusOK, s.confirm)},
		{Pattern: "POST " + paymentsPath + "/{id}/cancel", Summary: "Reverse a card payment now", Handler: onPayment(http.StatusAccepted, s.cancel)},
		{Pattern: "POST " + paymentsPath + "/{id}/refunds", Summary: "Refund a confirmed card payment", Handler: s.serveRefund},
	}
	if s.migration != nil {
		routes = append(routes,
			plugin.Route{Pattern: "GET " + migrationPath, Summary: "Show the migration's phase", Handler: answering(s.showPhase)},
			plugin.Route{Pattern: "PUT " + migrationPath, Summary: "Switch the migration's phase", Admin: true, Handler: answering(s.switchPhase)},
			plugin.Route{Pattern: "GET " + migrationPath + "/differences", Summary: "Compare the grid with the old system's table", Admin: true, Handler: answering(s.compareWithTable)},
		)
	}
	for _, route := range routes {
		if err := s.host.Route(route); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) serveAuthorize(w http.ResponseWriter, r *http.Request) {
	var q request
	if err := plugin.ReadJSON(r, &q); err != nil {
		plugin.WriteError(w, err)
		return
	}
	payment, err := s.authorize(context.WithoutCancel(r.Context()), &q)
	if err != nil {
		plugin.WriteError(w, err)
		return
	}
	status := http.StatusOK // a repeat of a payment that has moved on
	switch payment.Status {
	case authorized:
		status = http.StatusCreated
	case declined:
		status = http.StatusPaymentRequired
	case reversing:
		status = http.StatusGatewayTimeout
	}
	plugin.WriteJSON(w, status, payment.view())
}

func (s *service) serveRefund(w http.ResponseWriter, r *http.Request) {
	var q refundRequest
	if err := plugin.ReadJSON(r, &q); err != nil {
		plugin.WriteError(w, err)
		return
	}
	onPayment(http.StatusAccepted, func(ctx context.Context, id string) (record, error) { return s.refund(ctx, id, q) })(w, r)
}

func onPayment(status int, action func(ctx context.Context, id string) (record, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if id := r.PathValue("id"); len(id) > maxIdentifier {
			plugin.WriteError(w, errNoPayment)
		} else if payment, err := action(r.Context(), id); err != nil {
			plugin.WriteError(w, err)
		} else {
			plugin.WriteJSON(w, status, payment.view())
		}
	}
}

func answering[T any](action func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if answer, err := action(r); err != nil {
			plugin.WriteError(w, err)
		} else {
			plugin.WriteJSON(w, http.StatusOK, answer)
		}
	}
}

type page struct {
	Payments []payment `json:"payments"`
	Next     string    `json:"next,omitempty"`
}

func (s *service) list(r *http.Request) (page, error) {
	query, limit := r.URL.Query(), 100
	if query.Has("limit") {
		var err error
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 || limit > maxPage {
			return page{}, invalid("limit", "must be from 1 to %d", maxPage)
		}
	}
	filters, err := filtersOf(query)
	if err != nil {
		return page{}, err
	}
	entries, next, err := s.payments.Page(r.Context(), query.Get("cursor"), limit, filters...)
	answer := page{Payments: make([]payment, len(entries)), Next: next}
	for i, entry := range entries {
		answer.Payments[i] = entry.Value.view()
	}
	return answer, err
}

func filtersOf(query url.Values) (filters []grid.Predicate, err error) {
	for name := range query {
		switch value := query.Get(name); name {
		case "limit", "cursor":
		case "status", "system", "merchant", "acquirer", "reference":
			filters = append(filters, grid.Field(name).Eq(value))
		case "attention":
			if value != "true" {
				return nil, invalid(name, "can only be true")
			}
			filters = append(filters, grid.Not(grid.Field(name).IsNull()))
		case "from", "until":
			at, err := time.Parse(time.RFC3339, value)
			if err != nil {
				return nil, invalid(name, "must be a time such as 2026-12-25T00:00:00Z")
			}
			// Times are stored as text in UTC. Without its zone, a second sorts before all of its fractions.
			second, created := at.UTC().Format("2006-01-02T15:04:05"), grid.Field("created_at")
			if name == "from" {
				filters = append(filters, created.Ge(second))
			} else {
				filters = append(filters, created.Lt(second))
			}
		default:
			return nil, invalid("query", "%.40q is no filter", name)
		}
	}
	return filters, nil
}
