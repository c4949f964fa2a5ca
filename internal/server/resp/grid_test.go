package resp_test

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startGrid(t *testing.T, yaml string) *gridtest.Cluster {
	return gridtest.Start(t, gridtest.Options{Config: yaml, Configure: func(c *config.Config) { c.Node.RESPAddr = "127.0.0.1:0" }})
}

func TestRealClientsOnThreeNodes(t *testing.T) {
	t.Parallel()
	c := startGrid(t, "maps: {pending: {indexes: [merchant]}, scanned: {}, inflight: {ttl: 1h, limits: [{by: merchant, max: 1}]}}")
	connect := func(t *testing.T, node, protocol int) *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: c.Node(node).Addr("resp"), Protocol: protocol, ClientName: "gateway", ReadTimeout: time.Minute})
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	gives := func(t *testing.T, command *redis.Cmd, want string) {
		t.Helper()
		if got := fmt.Sprint(command.Result()); !strings.Contains(got, want) {
			t.Fatalf("%.100v: got %s, want %s", command.Args(), got, want)
		}
	}

	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("a gateway's work with go-redis on RESP", protocol), func(t *testing.T) {
			ctx, a, b := t.Context(), connect(t, 0, protocol), connect(t, 1, protocol)
			const value = `{"merchant":"Kim's","amount":1200}`
			for _, key := range []string{"pending:注文 1/2", "pending:late"} {
				if !a.SetNX(ctx, key, value, time.Hour).Val() || b.SetNX(ctx, key, "other", time.Hour).Val() {
					t.Fatalf("%s was not set exactly once", key)
				}
			}
			if stored, _, err := grid.NewMap[string, string](c.Grid(), "pending").Get(ctx, "注文 1/2"); stored != value {
				t.Fatalf("the map holds %q, %v", stored, err)
			}
			gives(t, b.Do(ctx, "GRID.COUNT", "pending", "merchant = ?", "PARAMS", "Kim's"), "2 <nil>")
			gives(t, b.Do(ctx, "GRID.QUERY", "pending", "__key = late"), "[0 [late "+value+"]]")
			gives(t, b.Do(ctx, "GRID.COUNT", "pending", "amount >"), "position 9")
			gives(t, b.Do(ctx, "DEL", "pending:注文 1/2"), "1 <nil>")
			c.Advance(time.Hour)
			gives(t, a.Do(ctx, "DEL", "pending:late"), "0 <nil>")
			if err := a.Get(ctx, "pending:late").Err(); !errors.Is(err, redis.Nil) {
				t.Fatal(err)
			}
			gives(t, a.Do(ctx, "SET", "inflight:1", value), "OK")
			gives(t, b.Do(ctx, "SET", "inflight:2", value), "LIMIT limit merchant")
			gives(t, b.Do(ctx, "DEL", "inflight:1"), "1 <nil>")
			gives(t, b.Do(ctx, "LPUSH", "list", 1), "ERR unknown command")
			_, err := a.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "in-multi").Err() })
			ok(t, err)
			gives(t, b.Do(ctx, "GETDEL", "in-multi"), "1")
		})
	}

	t.Run("cursors give each key once, through any node", func(t *testing.T) {
		ctx, clients := t.Context(), []*redis.Client{connect(t, 0, 3), connect(t, 1, 2), connect(t, 2, 3)}
		var want, scanned, queried []string
		_, err := clients[0].Pipelined(ctx, func(p redis.Pipeliner) error {
			for i := range 600 {
				want = append(want, fmt.Sprint([]string{"scanned:", "scan-"}[i%2], i))
				p.Set(ctx, want[i], i, 0)
			}
			return nil
		})
		ok(t, err)
		for cursor, turn := uint64(0), 0; turn == 0 || cursor != 0; turn++ {
			var page []string
			page, cursor, err = clients[turn%3].Scan(ctx, cursor, "scan*", 40).Result()
			ok(t, err)
			scanned = append(scanned, page...)
		}
		for cursor, turn := uint64(0), 0; turn == 0 || cursor != 0; turn++ {
			page := redis.NewScanCmd(ctx, nil, "GRID.QUERY", "scanned", "this < 200", "LIMIT", 30, "CURSOR", cursor, "NOVALUES")
			ok(t, clients[turn%3].Process(ctx, page))
			keys, next := page.Val()
			queried, cursor = append(queried, keys...), next
		}
		slices.Sort(want)
		slices.Sort(scanned)
		slices.Sort(queried)
		if !slices.Equal(scanned, want) || len(queried) != 100 || len(slices.Compact(queried)) != 100 {
			t.Fatalf("scanned %d keys, and queried %d", len(scanned), len(queried))
		}
	})

	t.Run("stated limits", func(t *testing.T) {
		key, value := strings.Repeat("k", 1<<10), strings.Repeat("v", 1<<20)
		ctx, client := t.Context(), connect(t, 2, 3)
		gives(t, client.Do(ctx, "SET", "pending:"+key, value), "OK")
		gives(t, client.Do(ctx, "SET", key+"k", "v"), "1 KiB")
		gives(t, client.Do(ctx, "GET", key+"k"), "1 KiB")
		gives(t, client.Do(ctx, "SET", "k", value+"v"), "1 MiB")
		gives(t, client.Do(ctx, "APPEND", "pending:"+key, "v"), "1 MiB")
		gives(t, client.Do(ctx, "SET", "k", strings.Repeat("[", 65)), "limit of 64")
		gives(t, client.Do(ctx, "GRID.COUNT", "pending", strings.Repeat("x", 64<<10+1)), "64 KiB")
		gives(t, client.Do(ctx, "GRID.QUERY", "pending", strings.Repeat("(", 65)), "64")
		gives(t, client.Do(ctx, append([]any{"MGET"}, slices.Repeat([]any{"pending:" + key}, 17)...)...), "16 MiB")
		gives(t, client.Do(ctx, "DEL", "pending:"+key), "1 <nil>")
	})

	host, port, _ := net.SplitHostPort(c.Node(1).Addr("resp"))
	run := func(t *testing.T, input, name string, args ...string) string {
		command := program(t, name, append([]string{"-h", host, "-p", port}, args...)...)
		command.Stdin = strings.NewReader(input)
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return string(output)
	}

	t.Run("redis-cli", func(t *testing.T) {
		for _, step := range []struct{ input, args, want string }{
			{`SET "pending:注文 1" '{"merchant":"M1"}' PX 3000000 NX` + "\n" + `GRID.COUNT pending "merchant = 'M1'"`, "-3", "OK\n1\n"},
			{"", "--scan --pattern pending:*", "pending:注文 1\n"},
			{"SET piped 1\r\nINCR piped\r\n", "--pipe", "errors: 0, replies: 2"},
			{"", "GET piped", "2\n"},
		} {
			if got := run(t, step.input, "redis-cli", strings.Fields(step.args)...); !strings.Contains(got, step.want) {
				t.Errorf("%s: got %q, want %q", step.args, got, step.want)
			}
		}
	})

	t.Run("redis-benchmark", func(t *testing.T) {
		output := run(t, "", "redis-benchmark", "-t", "ping,set,get,incr,mset", "-n", "400", "-c", "4", "-P", "10", "--csv")
		if strings.Count(output, "\n") != 7 || strings.Contains(output, "WARNING") {
			t.Errorf("got %s", output)
		}
		// It fills each connection's pipeline once more than it counts.
		if n, err := connect(t, 0, 2).Get(t.Context(), "counter:__rand_int__").Int(); n < 400 || n > 440 {
			t.Errorf("400 increments gave %d, %v", n, err)
		}
	})
}

func TestAPasswordIsAToken(t *testing.T) {
	t.Parallel()
	c := startGrid(t, `
maps: {mine: {}, other: {}}
security:
  tokens:
    - {name: gateway, secret: writer-0123456789, role: write, maps: [mine]}
    - {name: report, secret: reader-0123456789, role: read}`)
	dial(t, c.Node(0).Addr("resp")).expect(
		"GET mine:k -> -NOAUTH", "AUTH wrong -> -WRONGPASS", "HELLO 3 AUTH default writer-0123456789 -> %7",
		"SET mine:k 1 -> +OK", "SET other:k 1 -> -NOPERM", "INCR mine:k -> :2", "GRID.COUNT other -> -NOPERM",
		"AUTH reader-0123456789 -> +OK", "DEL mine:k -> -NOPERM", "GET mine:k -> $2", "DBSIZE -> :1",
	)
}

func TestAKeyThatGetsAPastDeadlineIsGoneByTheReply(t *testing.T) {
	t.Parallel()
	client := dial(t, startGrid(t, "").Node(0).Addr("resp"))
	for range 50 {
		client.expect("SET k v -> +OK", "PEXPIRE k -1 -> :1", "DBSIZE -> :0", "SET k v -> +OK", "PEXPIRE k -1 LT -> :1", "DBSIZE -> :0")
	}
}
