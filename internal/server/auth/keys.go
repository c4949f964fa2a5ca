package auth

import (
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// keepKeys closes a plugin's bookkeeping map "keys" to every token, since it may hold a key itself.
func (c *Caller) keepKeys(mapName string) error {
	plugin, named := strings.CutSuffix(mapName, ".keys")
	if !named {
		return nil
	}
	definitions, err := c.definitions()
	if err != nil {
		return err
	}
	if m := definitions.Maps[mapName]; m.Owner == plugin && m.Bookkeeping {
		return api.ErrForbidden.With("map %s holds the keys of plugin %s, and no token reaches it", mapName, plugin)
	}
	return nil
}
