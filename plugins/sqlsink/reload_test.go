package sqlsink

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/webtest"
)

const (
	shopsSink = "{name: shops, map: shops, load: true, database: main, table: shops, key_column: k, columns: {n: n}}"
	salesSink = "{name: sales, queue: sales, database: main, table: sales, key: k, key_column: k, columns: {n: n}}"
)

func sinksOn(url string, sinks ...string) string {
	return fmt.Sprintf("plugins: {sqlsink: {databases: {main: {url: %q}}, sinks: [%s]}}", url, strings.Join(sinks, ", "))
}

func TestReload(t *testing.T) {
	t.Parallel()
	db, moved, p := sqlite(t), sqlite(t), New().(*sinkPlugin)
	db.exec(t, "CREATE TABLE shops (k text PRIMARY KEY, n int)", "INSERT INTO shops VALUES ('old', 1)")
	moved.exec(t, "CREATE TABLE shops (k text PRIMARY KEY, n int)")
	s := site{gridtest.Start(t, gridtest.Options{Nodes: 1, Config: sinksOn(db.url), Plugins: func() []plugin.Plugin { return []plugin.Plugin{p} }}), db}
	pool := p.setup.Load().pools["main"]
	awaitTaken := func(t *testing.T, config string) {
		gridtest.Eventually(t, "the backlog to be acknowledged", func() bool {
			_, err := s.Reload(config)
			return err == nil
		})
	}

	t.Run("added sinks write, load and take what waited for them, on the pool that there was", func(t *testing.T) {
		s.expect(t, "POST", "/v1/queues/sales/tasks", `{"value":{"k":"early","n":2}}`, 202)
		webtest.Reload(t, s, sinksOn(db.url, shopsSink, salesSink))
		s.expect(t, "GET", "/v1/maps/shops/entries/old", "", 200, `{"n":1}`)
		s.call(t, "PUT", "/v1/maps/shops/entries/new", `{"n":3}`)
		db.await(t, "SELECT k, n FROM shops ORDER BY k", "new|3", "old|1")
		if p.setup.Load().pools["main"] != pool {
			t.Error("an unchanged database got a new pool")
		}
	})
	t.Run("a sink with a backlog stays, and so does an address that works", func(t *testing.T) {
		webtest.Refused(t, s, sinksOn(db.url, shopsSink), "sales has 1 waiting") // it has no table
		db.exec(t, "CREATE TABLE sales (k text PRIMARY KEY, n int)")
		db.await(t, "SELECT k, n FROM sales", "early|2")
		webtest.Refused(t, s, sinksOn(db.url+".typo", shopsSink, salesSink), "databases.main.url: it does not work")
		webtest.Refused(t, s, sinksOn(db.url, shopsSink, strings.Replace(shopsSink, "name: shops", "name: twin", 1)), "sinks.1.load")
		webtest.Reload(t, s, sinksOn(db.url, strings.Replace(shopsSink, "load: true", "delete_on: [expired]", 1), salesSink),
			"plugins.sqlsink.sinks.0.delete_on", "plugins.sqlsink.sinks.0.load")
		webtest.Reload(t, s, "", "plugins.sqlsink")
	})
	t.Run("a sink that went leaves its work waiting, and can come back", func(t *testing.T) {
		awaitTaken(t, sinksOn(db.url))
		s.expect(t, "PUT", "/v1/sql/sales/messages/m", `[{"k":"m","n":4}]`, 404)
		s.call(t, "PUT", "/v1/maps/shops/entries/meanwhile", `{"n":5}`)
		s.expect(t, "GET", "/v1/maps/shops/entries/missing", "", 404) // with no wait for the listener
		webtest.Reload(t, s, sinksOn(db.url, shopsSink))
		db.await(t, "SELECT n FROM shops WHERE k = 'meanwhile'", "5")
	})
	t.Run("a pool closes once the work that began on it is done", func(t *testing.T) {
		_, done := p.setup.Use()
		webtest.Reload(t, s, sinksOn(moved.url, shopsSink))
		s.call(t, "PUT", "/v1/maps/shops/entries/moved", `{"n":6}`)
		moved.await(t, "SELECT k FROM shops WHERE n = 6", "moved")
		must.OK(t, pool.Ping())
		done()
		gridtest.Eventually(t, "the old pool to close", func() bool { return pool.Ping() != nil })
	})
	t.Run("a standby connects to nothing, and writes once it is promoted", func(t *testing.T) {
		s.expect(t, "POST", "/v1/cluster/hold", "", 204)
		s.call(t, "PUT", "/v1/maps/shops/entries/held", `{"n":7}`)
		s.SetStandby(true)
		webtest.Reload(t, s, sinksOn(db.url, shopsSink, salesSink))
		s.expect(t, "GET", "/v1/maps/shops/entries/missing", "", 404)
		s.expect(t, "PUT", "/v1/sql/sales/messages/m", `[{"k":"m","n":8}]`, 503, `"standby"`)
		if open := p.setup.Load().pools["main"].Stats().OpenConnections; open != 0 {
			t.Fatalf("the standby has %d connections", open)
		}
		s.SetStandby(false)
		s.expect(t, "POST", "/v1/cluster/resume", "", 204)
		s.expect(t, "PUT", "/v1/sql/sales/messages/m?wait=1m", `[{"k":"m","n":8}]`, 200, `"written":1`)
		db.await(t, "SELECT n FROM shops WHERE k = 'held'", "7")
	})
}
