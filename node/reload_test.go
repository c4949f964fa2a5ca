package node_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paygrid/paygrid/client"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
)

// greeter reloads its word, and needs a restart for its port.
type greeter struct{ running atomic.Pointer[greeting] }

type greeting struct{ Word, Port, Desk string }

func (*greeter) Name() string               { return "greeter" }
func (*greeter) PerNode() []string          { return []string{"desk"} }
func (*greeter) Stop(context.Context) error { return nil }

func (g *greeter) Start(_ context.Context, host plugin.Host) error {
	g.running.Store(new(greeting))
	return errors.Join(host.Config().Decode(g.running.Load()), host.Route(plugin.Route{
		Pattern: "GET /word", Public: true, Handler: func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, g.running.Load().Word) },
	}))
}

func (g *greeter) Reload(_ context.Context, section config.Section) (change plugin.Change, err error) {
	var next greeting
	if err := section.Decode(&next); err != nil {
		return change, err
	} else if next.Word == "panic" {
		panic("a bug")
	}
	if port := g.running.Load().Port; next.Port != port {
		next.Port, change.NeedsRestart = port, []string{"port"}
	}
	change.Apply = func(context.Context) error {
		if next.Word == "fail" {
			return errors.New("no such word")
		}
		g.running.Store(&next)
		return nil
	}
	return change, nil
}

func tokenFile(tokens ...string) string {
	text := "cluster: {shards: 1}\nsecurity:\n  tokens:\n    - {name: root, role: admin, secret: root-0123456789abcdef}\n"
	for _, token := range tokens {
		name, keys, _ := strings.Cut(token, " ")
		text += fmt.Sprintf("    - {name: %s, secret: %[1]s-0123456789abcdef, %s}\n", name, keys)
	}
	return text
}

// A line is one connection of a token, to the HTTP or the Redis port.
type line struct {
	t     *testing.T
	token string
	conn  net.Conn
	*bufio.Reader
}

func openLine(t *testing.T, address, token string) *line {
	conn, err := net.Dial("tcp", address)
	must.OK(t, err)
	t.Cleanup(func() { conn.Close() })
	return &line{t, token + "-0123456789abcdef", conn, bufio.NewReader(conn)}
}

func (l *line) begin(pattern string) *http.Response {
	l.t.Helper()
	fmt.Fprintf(l.conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n", pattern, l.token)
	response, err := http.ReadResponse(l.Reader, nil)
	must.OK(l.t, err)
	return response
}

func (l *line) want(pattern string, status int, parts ...string) string {
	l.t.Helper()
	response := l.begin(pattern)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	answer := fmt.Sprint(response.Header, string(body))
	if err != nil || response.StatusCode != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(answer, part) }) {
		l.t.Fatalf("%s: got %d %.2000s, %v; want %d %q", pattern, response.StatusCode, answer, err, status, parts)
	}
	return answer
}

func (l *line) redis(command, want string) *line {
	l.t.Helper()
	fmt.Fprint(l.conn, strings.ReplaceAll(command, "SECRET", l.token), "\r\n")
	if got, err := l.ReadString('\n'); !strings.HasPrefix(got, want) {
		l.t.Fatalf("%s: got %q, %v; want %q", command, got, err, want)
	}
	return l
}

// rest waits for the other end to hang up.
func (l *line) rest() string {
	rest, _ := io.ReadAll(l.Reader)
	return string(rest)
}

func TestReloadOfACluster(t *testing.T) {
	t.Parallel()
	file := func(greeter string) string { return tokenFile() + "plugins:\n  greeter: {" + greeter + "}\n" }
	var last atomic.Pointer[string] // what only n3 reads
	c := gridtest.Start(t, gridtest.Options{
		Config: file("word: one"), Plugins: func() []plugin.Plugin {
			return []plugin.Plugin{new(greeter), scripted{name: "plain", journal: &journal{}}}
		},
		Configure: func(c *config.Config) {
			if text := last.Load(); text != nil && c.Node.Name == "n3" {
				own, _ := config.ParseWith("n3.yaml", []byte(*text), func(string) (string, bool) { return "from-a-variable", true })
				c.Security, c.Plugins = own.Security, own.Plugins
			}
		},
	})
	admin, third := openLine(t, c.Node(0).Addr("http"), "root"), openLine(t, c.Node(2).Addr("http"), "root")
	const reload = "POST /v1/config/reload"

	c.SetConfig(file("word: two") + "maps: {orders: {ttl: 1h}}\n")
	for text, cause := range map[string]string{
		file("wrod: two"): `n3.yaml:6: plugins.greeter: unknown key`, file("word: panic"): "panicked",
		file("word: two") + "  other: {}": "no such plugin", "plugins: {greeter: {word: two}}": "everybody",
	} {
		last.Store(&text)
		admin.want(reload, 400, "no node was changed: n3: ", cause)
		admin.want("GET /word", 200, "one")
	}
	if strings.Contains(admin.want("GET /v1/config", 200), "orders") {
		t.Error("a refused reload has defined a map")
	}
	last.Store(nil)
	admin.want(reload, 200, `{"node":"n3","changed":["plugins.greeter.word","maps.orders"]}`)
	third.want("GET /word", 200, "two")
	admin.want("GET /v1/config", 200, "orders")
	admin.want("GET /v1/audit?token=root&target=n3", 200, `"action":"config.reload"`, `{"key":"plugins.greeter.word","old":"one","new":"two"}`)

	c.SetConfig(file("word: three, port: 9") + "  plain: {a: 1}\nnode: {zone: osaka, log_level: debug, memory_budget: 1GiB}\n")
	for range 2 {
		admin.want(reload, 200, `"needs_restart":["node.log_level","node.zone","plugins.greeter.port","plugins.plain","plugins.plain.a"]`)
	}
	third.want("GET /word", 200, "three")
	third.want("GET /metrics", 200, "paygrid_memory_budget_bytes 1.073741824e+09")

	c.SetConfig(file("word: fail"))
	admin.want(reload, 200, "only in part", "no such word")

	c.SetConfig(file("word: from-a-variable, desk: a"))
	last.Store(new(file(`Word: "${X}", desk: b`)))
	admin.want(reload, 200)
	if status := admin.want("GET /v1/cluster", 200); strings.Contains(status, "drift") {
		t.Errorf("the same settings, written otherwise, differ: %s", status)
	}
	admin.want("GET /v1/audit?target=n3&limit=1", 200, `{"key":"plugins.greeter.word","old":"three","new":"(hidden)"}`)
	last.Store(new(strings.Replace(file("word: secret-word"), "role: admin", "role: admin, rate: 1000", 1)))
	admin.want(reload, 200)
	for route, part := range map[string]string{
		"GET /v1/cluster":        `"drift":["plugins.greeter.word","security.tokens.root.rate"]`,
		"GET /v1/cluster/doctor": "n3 differs from other nodes in plugins.greeter.word, ",
		"GET /metrics":           `paygrid_setting_differs{key="plugins.greeter.word",node="n3"} 1`,
	} {
		admin.want("GET /v1/cluster", 200)
		if answer := admin.want(route, 200, part); strings.Contains(answer, "secret-word") || strings.Contains(answer, "n1 differs") {
			t.Errorf("%s shows too much: %s", route, answer)
		}
	}

	c.Node(2).Kill()
	c.SetConfig(file("word: four"))
	admin.want(reload, 200, `{"node":"n3","error":"it did not answer`)
	admin.want("GET /word", 200, "four")
}

func TestTokensThroughReloads(t *testing.T) {
	t.Parallel()
	c := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: tokenFile(), Configure: func(c *config.Config) { c.Node.RESPAddr = "127.0.0.1:0" }})
	web, redis := c.Node(0).Addr("http"), c.Node(0).Addr("resp")
	orders := grid.NewMap[string, string](c.Node(0).Grid(), "orders")
	reload := func(t *testing.T, tokens ...string) {
		if restart, err := c.Reload(tokenFile(tokens...)); err != nil || restart != nil {
			t.Fatal(restart, err)
		}
	}
	const count, watch = "GET /v1/maps/orders/count", "GET /v1/maps/orders/watch"

	t.Run("one that goes loses its connections, and one that stays keeps them", func(t *testing.T) {
		openLine(t, web, "goes").want(count, 401)
		reload(t, "goes role: write", "stays role: read", "narrows role: read")
		idle, watching, narrowed, staying := openLine(t, web, "goes"), openLine(t, web, "goes"), openLine(t, web, "narrows"), openLine(t, redis, "stays")
		idle.want(count, 200)
		defer watching.begin(watch).Body.Close()
		events := narrowed.begin(watch).Body
		defer events.Close()
		cut := openLine(t, redis, "goes").redis("AUTH SECRET", "+OK")
		staying.redis("AUTH SECRET", "+OK").redis("SET k v", "-NOPERM")
		native, err := client.Connect(t.Context(), client.Options{Servers: []string{web}, Token: idle.token})
		must.OK(t, err)
		defer native.Close()

		reload(t, "stays role: write", "narrows role: read, maps: [other]")
		must.OK(t, orders.Put(t.Context(), "k", "afterwards"))
		seen, _ := io.ReadAll(events)
		if rest := idle.rest() + watching.rest() + cut.rest() + string(seen); strings.Contains(rest, "afterwards") {
			t.Errorf("a token that had lost the map heard %q", rest)
		}
		if _, _, err := grid.NewMap[string, string](native.Grid(), "orders").Get(t.Context(), "k"); err == nil {
			t.Error("the Go client still reads")
		}
		staying.redis("SET k v", "+OK")
	})

	t.Run("an admin who removes their own gets the answer", func(t *testing.T) {
		reload(t, "old role: admin")
		c.SetConfig(tokenFile())
		old := openLine(t, web, "old")
		old.want("POST /v1/config/reload", 200, "security.tokens.old.secret")
		old.want(count, 401)
	})

	t.Run("connections are counted over all ports", func(t *testing.T) {
		reload(t, "few role: read, max_connections: 2")
		first, second := openLine(t, web, "few"), openLine(t, redis, "few").redis("AUTH SECRET", "+OK")
		first.want(count, 200)
		over := openLine(t, web, "few")
		over.want(count, 429, "rate_limited", "max_connections")
		over.rest()
		openLine(t, redis, "few").redis("AUTH SECRET", "-ERR max number of clients").rest()
		first.want(count, 200)
		second.redis("QUIT", "+OK").rest()
		openLine(t, web, "few").want(count, 200)
	})

	t.Run("a rate holds on every port, through a reload, and for that token alone", func(t *testing.T) {
		const slow = "slow role: write, rate: 0.001, burst: 4"
		reload(t, slow)
		viaHTTP, viaRedis := openLine(t, web, "slow"), openLine(t, redis, "slow").redis("AUTH SECRET", "+OK")
		viaHTTP.want(count, 200)
		viaRedis.redis("MSET {a}1 v {a}2 v {a}3 v", "+OK").redis("SET k late", "-RATELIMITED")
		reload(t, slow, "other role: read")
		viaHTTP.want(count, 429, "Retry-After", "past its rate")
		openLine(t, web, "other").want("GET /metrics", 200, `paygrid_token_refused_total{bound="rate",token="slow"} 2`)
		reload(t, "slow role: write")
		viaRedis.redis("SET k v", "+OK")
	})

	t.Run("a request that was admitted is not refused halfway", func(t *testing.T) {
		reload(t, "once role: admin, rate: 0.001")
		must.OK(t, orders.Put(t.Context(), "a", "v"), orders.Put(t.Context(), "b", "v"))
		once := openLine(t, web, "once")
		once.want("DELETE /v1/maps/orders/entries?all=true", 200)
		once.want(count, 429)
	})
}
