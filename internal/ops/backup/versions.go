package backup

import (
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// checkVersions refuses data whose maps a newer version of a plugin declared than any member has. It goes by
// the members, since a plugin without its section has declared nothing, and a standby has its source's declarations.
func (s *Service) checkVersions(what string, stored *catalog.Catalog) error {
	highest := map[string]int{}
	for _, member := range s.options.Cluster.Members() {
		for name, version := range member.Plugins {
			highest[name] = max(highest[name], version)
		}
	}
	for _, m := range stored.Maps {
		if version, has := highest[m.Owner]; has && version < m.OwnerVersion {
			return api.ErrConflict.With("%s is of version %d of plugin %s, and this cluster has version %d, which could erase what it "+
				"does not know of that data: run the newer one, or use --force", what, m.OwnerVersion, m.Owner, version)
		}
	}
	return nil
}
