package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// paymentPlugins each sum up the cluster's payments. The card plugin's gauges, which the alerts read, are of the same sum.
var paymentPlugins = []paymentPlugin{
	{"cardpay", "card", "/v1/card/summary", "paygrid payment list --attention, and --status reversing", "cardpay_attention"},
	{"qrpay", "QR", "/v1/qr/summary", "paygrid qr payment marked", "idempotency marks=qrpay."},
}

type paymentPlugin struct {
	name, kind, path, list string
	marks                  string // how the series of its oldest mark begins
}

func (f failure) ofMarks() bool {
	return slices.ContainsFunc(paymentPlugins, func(p paymentPlugin) bool { return strings.HasPrefix(f.Series, p.marks) })
}

// sumUp asks this node's payment plugins, so that what is said of money is new, and is the caller's own.
func (e *exam) sumUp(ctx context.Context, ask api.Ask) {
	e.summaries = map[string]json.RawMessage{}
	for _, p := range paymentPlugins {
		answer, err := ask(ctx, p.path)
		if errors.Is(err, api.ErrForbidden) || errors.Is(err, api.ErrNotFound) && !e.hasMapsOf(p.name) {
			continue
		}
		e.summaries[p.name] = answer
	}
}

func (e *exam) hasMapsOf(plugin string) bool {
	for _, m := range e.maps {
		if m.Owner == plugin {
			return true
		}
	}
	return false
}

func (e *exam) money() {
	for _, p := range paymentPlugins {
		var summary struct {
			Findings []struct{ Level, Text string }
		}
		if answer, asked := e.summaries[p.name]; asked && json.Unmarshal(answer, &summary) != nil {
			e.note(api.Warning, "every shard must answer for that, and this node must run the plugin "+p.name, "what is owed on %s payments could not be read", p.kind)
			e.findings[len(e.findings)-1].Money = api.MoneyUnknown
		}
		for _, f := range summary.Findings {
			level := api.Warning
			if f.Level == "danger" {
				level = api.Problem
			}
			e.note(level, "the console's work list has the next step for each; or run "+p.list,
				"%s%s", strings.ToLower(f.Text[:1]), strings.TrimSuffix(f.Text[1:], "."))
		}
	}
}
