package httpjson

import (
	"context"
	"net/http"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// Each special kind of authorization has its own path, as captures and releases have. An acquirer
// that does not know the kind would pass over a field, and take a hold for a sale.
const (
	Holds                  = "holds"
	Verifications          = "verifications"
	MerchantAuthorizations = "merchant-authorizations"
)

// notSupported is the code of ISO 8583 for a function that the host lacks.
const notSupported = "40"

func pathOf(p acquirer.Payment) string {
	switch {
	case p.Amount == 0:
		return Verifications
	case p.Hold:
		return Holds
	case p.MerchantInitiated:
		return MerchantAuthorizations
	}
	return "authorizations"
}

// lacksPath reports whether the acquirer does not serve a special kind of authorization, and so holds nothing.
func lacksPath(path string, status int) bool {
	return (status == http.StatusNotFound || status == http.StatusMethodNotAllowed) &&
		(path == Holds || path == Verifications || path == MerchantAuthorizations)
}

// Abilities are all there are: an acquirer that lacks one has no path for it.
func (c *Client) Abilities() acquirer.Abilities {
	return acquirer.Abilities{Verify: true, MerchantInitiated: true}
}

// Capture posts to /captures.
func (c *Client) Capture(ctx context.Context, q acquirer.Capture) (acquirer.Answer, error) {
	request := describe(q.Payment, q.ApprovalCode)
	request.Reference, request.OriginalReference, request.Amount, request.Final = q.Reference, q.Payment.Reference, q.Amount, &q.Final
	return c.post(ctx, "captures", request, nil)
}

// Release posts to /releases.
func (c *Client) Release(ctx context.Context, r acquirer.Release) (acquirer.Answer, error) {
	request := describe(r.Payment, r.ApprovalCode)
	request.CapturedAmount = r.Captured
	return c.post(ctx, "releases", request, nil)
}
