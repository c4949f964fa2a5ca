package backup_test

import (
	"context"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
)

// A versioned plugin that is idle stands for one without its section.
type versioned struct {
	version int
	idle    bool
}

func (versioned) Name() string               { return "orders" }
func (v versioned) Version() int             { return v.version }
func (versioned) Stop(context.Context) error { return nil }
func (v versioned) only() []plugin.Plugin    { return []plugin.Plugin{v} }

func (v versioned) Start(ctx context.Context, host plugin.Host) error {
	if v.idle {
		return nil
	}
	return host.DeclareMap(ctx, "orders.all", config.Map{})
}

func TestTheDataOfANewerPluginIsRefused(t *testing.T) {
	t.Parallel()
	p := startPrimary(t)
	n := gridtest.Start(t, gridtest.Options{Nodes: 1, Plugins: versioned{version: 1, idle: true}.only}).Node(0)
	replay(t, n, api.ArchiveRestore{From: p.url(), Follow: true}, 200)
	must.OK(t, p.Node(0).RestartWith(versioned{version: 2}.only))
	p.awaitArchived()

	const refusal = "version 2 of plugin orders, and this cluster has version 1"
	other := gridtest.Start(t, gridtest.Options{Nodes: 1, Plugins: versioned{version: 1, idle: true}.only}).Node(0)
	wantParts(t, call(t, other, "POST /v1/cluster/restore", call(t, p.Node(0), "POST /v1/cluster/backup", nil, 200), 409), refusal)
	replay(t, other, api.ArchiveRestore{From: p.url()}, 409, refusal)
	wantParts(t, call(t, n, "POST /v1/cluster/promote", nil, 409), refusal)
	must.OK(t, n.RestartWith(versioned{version: 2}.only))
	call(t, n, "POST /v1/cluster/promote", nil, 200)
}
