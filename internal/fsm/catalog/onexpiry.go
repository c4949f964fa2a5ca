package catalog

import (
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// OnExpiry reports whether the subscription is a listener on expiry in one of the maps.
func (s *Subscription) OnExpiry(maps map[string]Map) bool {
	m := maps[s.Map]
	for _, listener := range m.AllListeners() {
		if SubscriptionName(s.Map, listener.Name) == s.Name {
			return slices.ContainsFunc(listener.On, func(on string) bool { return strings.EqualFold(on, api.Expired.String()) })
		}
	}
	return false
}
