package cardpay

import (
	"context"
	"net/http"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// Every route reads its payment through load, to which another tenant's does not exist.

var errNotOwn = problem.New(http.StatusForbidden, "forbidden", "this token makes payments only for its own systems and merchants")

func (p *payment) isOwn(ctx context.Context) bool {
	return plugin.CallerOf(ctx).Owns(p.System, p.Merchant)
}

// ownFilters keep a list to the caller's payments.
func ownFilters(ctx context.Context) (filters []grid.Predicate) {
	caller := plugin.CallerOf(ctx)
	if len(caller.Systems) > 0 {
		filters = append(filters, grid.Where("system IN ?", caller.Systems))
	}
	if len(caller.Merchants) > 0 {
		filters = append(filters, grid.Where("merchant IN ?", caller.Merchants))
	}
	return filters
}

// callerName returns the name to store with a step, if there is one and the cluster has a place for it.
func (s *service) callerName(ctx context.Context) string {
	if name := plugin.CallerOf(ctx).Name; name != "" && s.format() >= 2 {
		return name
	}
	return ""
}

// An unsigned context has no values, and so no caller: what is done under it is the plugin's own doing.
type unsigned struct{ context.Context }

func (unsigned) Value(any) any { return nil }
