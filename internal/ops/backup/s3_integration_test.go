//go:build integration

package backup_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/s3test"
)

func TestIntegrationAStandbyFollowsABucketThatFails(t *testing.T) {
	ctx, server := t.Context(), s3test.New(t)
	proxy, section := server.Proxy(), server.Archive("tokyo")
	t.Cleanup(proxy.Close)
	p := &primary{t: t, Cluster: gridtest.Start(t, gridtest.Options{Nodes: 1, Config: archived, Configure: func(c *config.Config) { c.Archive = section }})}
	must.OK(t, p.pair(ctx, "first", 1))
	p.awaitArchived()

	var log bytes.Buffer
	standby := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "cluster: {shards: 3}", Log: &log, Configure: func(c *config.Config) {
		c.Archive = section
		c.Archive.URL, c.Archive.Endpoint = "", proxy.URL
	}})
	n := standby.Node(0)
	caughtUp := func(what string) {
		want := dump(t, p.Node(0))
		gridtest.Eventually(t, what, func() bool { return dump(t, n) == want })
	}
	replay(t, n, api.ArchiveRestore{From: section.URL, Follow: true}, 200)
	caughtUp("the first load")

	// With their events, these pass what one Load may hold.
	txn := p.Grid().Txn()
	for i := range 15 {
		grid.NewMap[string, string](p.Grid(), "wide").In(txn).Put(fmt.Sprint("{a}", i), strings.Repeat("x", 1e6))
	}
	for _, name := range []string{"one", "two"} {
		must.OK(t, grid.NewMap[string, string](p.Grid(), "wide").Listen(config.Listener{Name: name, On: []string{"added"}}, func(context.Context, grid.Event[string, string]) error { return nil }))
		call(t, p.Node(0), "POST /v1/listeners/wide/"+name+"/pause", nil, 204)
	}
	proxy.Inject(s3test.Any, 3, s3test.CutAnswer(100))
	must.OK(t, txn.Commit(ctx))
	caughtUp("a very large step")

	proxy.Inject(s3test.Any, s3test.Always, s3test.Fail(http.StatusForbidden, "AccessDenied"))
	must.OK(t, p.pair(ctx, "last", 1))
	gridtest.Eventually(t, "the error", func() bool { return statusOf(t, n).Standby.Error != "" })
	standby.Advance(time.Minute)
	if status := statusOf(t, n).Standby; *status.BehindSeconds < 60 {
		t.Errorf("without its bucket the standby says %+v", status)
	}
	wantParts(t, call(t, n, "POST /v1/cluster/promote", nil, 503), "still a standby", "--force")

	p.awaitArchived()
	want := dump(t, p.Node(0))
	p.Node(0).Kill()
	proxy.Heal()
	wantParts(t, call(t, n, "POST /v1/cluster/promote", nil, 200), `"marked":true`)
	if got := dump(t, n); got != want {
		t.Errorf("promoted:\n%s\nand the primary had:\n%s", got, want)
	}
	if n.Kill(); strings.Contains(log.String(), s3test.SecretKey) {
		t.Error("the log has the secret key")
	}
}
