package auth

import (
	"slices"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// confine is the one rule that keeps tenants apart on every port. Only a plugin knows whose an entry
// is, so a tenant reaches a plugin's data through the routes that promise to look, and in no other way.
func (c *Caller) confine(resource Resource) error {
	mapName := api.BaseMap(resource.Map)
	switch {
	case resource.Tenants:
		return nil
	case !slices.Contains(c.maps, mapName) && !slices.Contains(c.queues, resource.Queue):
		return api.ErrForbidden.With("token %s is bound to systems or merchants, so it reaches only the routes for tenants, "+
			"the maps %q and the queues %q", c.Name, c.maps, c.queues)
	}
	definitions, err := c.definitions()
	if err != nil {
		return err
	}
	name, owner := mapName, definitions.Maps[mapName].Owner
	if resource.Queue != "" {
		name, owner = resource.Queue, definitions.Queues[resource.Queue].Owner
	}
	if owner != "" {
		return api.ErrForbidden.With("token %s is bound to systems or merchants, and %s belongs to plugin %s: use the plugin's routes", c.Name, name, owner)
	}
	return nil
}
