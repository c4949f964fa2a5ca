package audit_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/plugin"
)

// checked fails the test if a plugin has a route that may move money, and leaves no record.
type checked struct {
	plugin.Plugin
	plugin.Configurer
	t *testing.T
}

func withPayments(t *testing.T, build func() plugin.Plugin) func() []plugin.Plugin {
	return func() []plugin.Plugin {
		p := build()
		return []plugin.Plugin{checked{p, p.(plugin.Configurer), t}}
	}
}

func (c checked) Start(ctx context.Context, host plugin.Host) error {
	return c.Plugin.Start(ctx, checkedHost{host, c.t})
}

type checkedHost struct {
	plugin.Host
	t *testing.T
}

// unaudited are the writes that are ordinary traffic. The payment itself is their record.
var unaudited = []string{
	"POST /v1/card/payments", "POST /v1/card/payments/{id}/confirm", "DELETE /v1/card/tokens/{token}",
	"POST /v1/qr/sessions", "POST /v1/qr/sessions/{id}/payment",
}

func (h checkedHost) Route(r plugin.Route) error {
	if !strings.HasPrefix(r.Pattern, "GET ") && !r.Admin && r.Action == "" && !slices.Contains(unaudited, r.Pattern) {
		h.t.Errorf("%s needs an Action, or a place among the unaudited routes", r.Pattern)
	}
	return h.Host.Route(r)
}
