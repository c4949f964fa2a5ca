package cardpay

import (
	"context"
	"net/http"

	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/endpoint"
)

const restorePath = "/v1/card/restore"

// serveOperators serves the routes by which an operator tells the plugin what it cannot learn itself.
func (s *service) serveOperators() error {
	nothing, body := &plugin.Input{}, &plugin.Input{Body: true}
	for _, route := range s.unlessStandby([]plugin.Route{
		{Pattern: "POST " + paymentsPath + "/{id}/settle-refund", Summary: "End a refund that needed attention", Action: "card.settle-refund", Input: body, Handler: withBody(s.settleRefund)},
		{Pattern: "POST " + paymentsPath + "/{id}/replay-refund", Summary: "Record a paid refund that a restore has lost", Input: body, Handler: withBody(s.replayRefund)},
		{Pattern: "POST " + paymentsPath + "/{id}/settle-capture", Summary: "End a capture that needed attention", Action: "card.settle-capture", Input: body, Handler: withBody(s.settleCapture)},
		{Pattern: "POST " + paymentsPath + "/{id}/replay-capture", Summary: "Record a capture that a restore has lost", Input: body, Handler: withBody(s.replayCapture)},
		{Pattern: "POST " + paymentsPath + "/{id}/replay-id", Summary: "Keep the ID of a payment that a restore may have lost", Input: nothing, Handler: onPayment(http.StatusOK, s.replayID)},
		{Pattern: "POST " + restorePath + "/settle", Summary: "Let all payments from before a restore take refunds and captures again", Input: nothing, Handler: endpoint.Fixed(http.StatusOK, s.settleRestore)},
		{Pattern: "POST " + resealPath, Summary: "Seal a page of payments again under the current card key", Input: &plugin.Input{Params: []string{"cursor"}}, Handler: endpoint.Fixed(http.StatusOK, s.reseal)},
	}) {
		route.Admin = true
		if err := s.host.Route(route); err != nil {
			return err
		}
	}
	return nil
}

func withBody[T any](action func(ctx context.Context, id string, body T) (record, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body T
		if err := plugin.ReadJSON(r, &body); err != nil {
			plugin.WriteError(w, err)
			return
		}
		onPayment(http.StatusOK, func(ctx context.Context, id string) (record, error) { return action(ctx, id, body) })(w, r)
	}
}
