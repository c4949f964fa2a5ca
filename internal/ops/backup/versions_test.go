package backup

import (
	"errors"
	"testing"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func TestABackupOfANewerPluginIsRefused(t *testing.T) {
	of := func(version int) *catalog.Catalog {
		return &catalog.Catalog{Maps: map[string]catalog.Map{"m": {Origin: catalog.Origin{Declared: true, Owner: "p", OwnerVersion: version}}}}
	}
	if err := checkVersions(of(1), of(2)); !errors.Is(err, api.ErrConflict) {
		t.Errorf("version 2 under version 1: %v", err)
	}
	if err := errors.Join(checkVersions(of(2), of(1)), checkVersions(of(2), of(2)), checkVersions(catalog.New(1), of(2))); err != nil {
		t.Errorf("under the same version, a newer one or none: %v", err)
	}
}
