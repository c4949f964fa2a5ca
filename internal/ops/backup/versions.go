package backup

import (
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// checkVersions refuses a backup whose maps a newer version of a plugin declared than the cluster has.
func checkVersions(c, stored *catalog.Catalog) error {
	for name, m := range stored.Maps {
		if current := c.Maps[name]; current.Owner == m.Owner && current.OwnerVersion < m.OwnerVersion {
			return api.ErrConflict.With("the backup is of version %d of plugin %s, and this cluster has version %d, which could erase what it "+
				"does not know of that data: run the newer one, or use --force", m.OwnerVersion, m.Owner, current.OwnerVersion)
		}
	}
	return nil
}
