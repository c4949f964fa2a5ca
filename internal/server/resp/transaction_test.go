package resp_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/resp"
)

const (
	release = `if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0`
	count   = `local n = (redis.call('get', KEYS[1]) or 0) + 1 redis.call('mset', KEYS[1], n, KEYS[2], n) return n`
)

func TestTransactionsScriptsAndNotificationsOnThreeNodes(t *testing.T) {
	t.Parallel()
	const tokens = `
security:
  tokens:
    - {name: all, secret: all-0123456789abcdef, role: write}
    - {name: shop, secret: shop-0123456789abcdef, role: write, maps: [mine]}
    - {name: report, secret: report-0123456789abcdef, role: read}
    - {name: slow, secret: slow-0123456789abcdef, role: write, rate: 0.001, burst: 2}`
	const maps = "maps: {mine: {}, other: {ttl: 1h}, capped: {limits: [{by: m, max: 1}]}"
	c := startGrid(t, maps+"}"+tokens)
	login := func(t *testing.T, node int, token string) *rawClient {
		client := dial(t, c.Node(node).Addr("resp"))
		client.expect("AUTH " + token + "-0123456789abcdef -> +OK")
		return client
	}

	t.Run("many callers of one script all make progress, and readers see no half of it", func(t *testing.T) {
		crowd := 64
		if testing.Short() { // the race detector can slow 64 commits in a row past the time that a script may wait
			crowd = 16
		}
		// Each goes on until all have had their share, so none gets it by being the last one left.
		var callers sync.WaitGroup
		var served, calls atomic.Int64
		for i := range crowd {
			client := login(t, i%3, "all")
			callers.Go(func() {
				for n := 1; served.Load() < int64(crowd) && !t.Failed(); n++ {
					client.expect(lua(count, "2 {hot}a mine:{hot}b") + " -> :")
					if calls.Add(1); n == 2 {
						served.Add(1)
					}
				}
			})
		}
		reader := login(t, 1, "report")
		for served.Load() < int64(crowd) && !t.Failed() {
			reader.expect(lua(`return redis.call('get', KEYS[1]) == redis.call('get', KEYS[2])`, "2 {hot}a mine:{hot}b") + " -> :1")
		}
		callers.Wait()
		reader.expect(fmt.Sprintf("MGET {hot}a mine:{hot}b -> *2 $%d $%[1]d", calls.Load()))
		t.Log(calls.Load(), "calls")
	})

	t.Run("what cannot be applied whole is not applied", func(t *testing.T) {
		client := login(t, 0, "all")
		client.expect(
			"MULTI -> +OK", "SET a 1 -> +QUEUED", "SET b 1 -> +QUEUED", "EXEC -> -CROSSSLOT",
			"MULTI -> +OK", "SET a 1 -> +QUEUED", "KEYS * -> -CROSSSLOT", "EXEC -> -EXECABORT",
			"WATCH a b -> -CROSSSLOT", "MULTI -> +OK", "SET a 1 -> +QUEUED", "EXEC -> -EXECABORT",
			"WATCH b -> +OK", "MULTI -> +OK", "SET a 1 -> +QUEUED", "EXEC -> -CROSSSLOT",
			lua(`redis.call('set', 'a', 1)`, "2 a b")+" -> -CROSSSLOT",
			lua(`redis.call('set', 'a', 1) pcall(redis.pcall, 'get', 'b') return 1`, "0")+" -> -CROSSSLOT",
			lua(`redis.call('set', 'a', 1) pcall(string.rep, 'x', 1e9)`, "0")+" -> -ERR the script allocated more",
			lua(`for i = 1, 1000 do redis.call('set', 'a', i) end`, "0")+" -> -ERR a transaction or script has room",
			"MULTI -> +OK", `SET capped:a {"m":1} -> +QUEUED`, `SET capped:b {"m":1} -> +QUEUED`, "EXEC -> -LIMIT",
			"EXISTS a b capped:a capped:b -> :0",
		)
	})

	t.Run("deadlines", func(t *testing.T) {
		client := login(t, 1, "all")
		client.expect("MULTI -> +OK", "INCR other:n -> +QUEUED", "TTL other:n -> +QUEUED", "EXEC -> *2 :1 :3", "TTL other:n -> :3", "WATCH other:n -> +OK")
		c.Advance(time.Hour)
		client.expect("MULTI -> +OK", "PERSIST other:n -> +QUEUED", "EXEC -> *-1")
	})

	t.Run("tokens", func(t *testing.T) {
		login(t, 0, "shop").expect(
			lua(`redis.call('set', 'mine:k', 1) return redis.pcall('get', 'other:k')`, "0")+" -> -NOPERM",
			"MULTI -> +OK", "SET mine:k 1 -> +QUEUED", "SET other:k 1 -> +QUEUED", "EXEC -> -NOPERM", "WATCH other:k -> -NOPERM",
			"SCRIPT FLUSH -> -NOPERM", "CONFIG SET notify-keyspace-events Ex -> +OK", "CONFIG SET notify-keyspace-events En -> -NOPERM",
			"SUBSCRIBE __keyspace@0__:other:k -> -NOPERM", "SUBSCRIBE news -> -ERR nothing is published", "SUBSCRIBE __keyevent@0__:incrby -> -ERR nothing",
			lua(`return redis.call('incr', 'mine:k')`, "0")+" -> :1",
		)
		login(t, 0, "report").expect(lua(`return redis.call('del', 'absent')`, "0")+" -> -NOPERM", "SCRIPT LOAD return\t1 -> $e0e1", "EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 -> :1")
		login(t, 0, "slow").expect(lua(`for i = 1, 9 do redis.pcall('incr', '{s}' .. i) end`, "0")+" -> -RATELIMITED", lua(`return 1`, "0")+" -> -RATELIMITED")
	})

	t.Run("a subscriber hears all nodes, in its token's maps, also one that comes later", func(t *testing.T) {
		shop, all, writer := login(t, 0, "shop"), login(t, 1, "all"), login(t, 2, "all")
		shop.expect("SUBSCRIBE __keyevent@0__:set -> *3 $subscribe")
		writer.expect("SET other:secret 1 -> +OK", "SET secret 1 -> +OK")
		var heard []string
		for i := range 10 {
			writer.expect(fmt.Sprintf("SET mine:%d 1 -> +OK", i))
			heard = append(heard, strings.TrimPrefix(shop.reply(), "*3 $message $__keyevent@0__:set $mine:"))
		}
		if got := strings.Join(heard, ""); got != "0123456789" {
			t.Errorf("heard %s", got)
		}

		all.expect("PSUBSCRIBE __keyspace@0__:late* -> *3 $psubscribe")
		_, err := c.Reload(maps + ", late: {}}" + tokens)
		ok(t, err)
		var done atomic.Bool
		var writing sync.WaitGroup
		writing.Go(func() {
			gridtest.Eventually(t, "a message", func() bool { writer.expect("SET late:k 1 -> +OK"); return done.Load() })
		})
		if got := all.reply(); !strings.HasSuffix(got, "late:k $set") {
			t.Errorf("heard %s", got)
		}
		done.Store(true)
		writing.Wait()
	})

	t.Run("a standby runs what only reads", func(t *testing.T) {
		c.SetStandby(true)
		defer c.SetStandby(false)
		client := login(t, 0, "all")
		gridtest.Eventually(t, "a refusal", func() bool { client.send("SET probe 1"); return strings.HasPrefix(client.reply(), "-READONLY") })
		client.expect(lua(`return redis.pcall('del', 'absent')`, "0")+" -> -READONLY", lua(`return redis.call('exists', '{hot}a', 'mine:{hot}b')`, "0")+" -> :2")
	})

	t.Run("a loaded script outlasts a restart, and is no key", func(t *testing.T) {
		client := login(t, 0, "all")
		gridtest.Eventually(t, "writes", func() bool { client.send("SET probe 1"); return client.reply() == "+OK" })
		client.send("SCRIPT LOAD return\t42")
		digest := client.reply()[1:]
		c.Restart(c.Nodes()...)
		login(t, 2, "all").expect("EVALSHA "+digest+" 0 -> :42", "KEYS *redis* -> *0")
	})
}

// racing stands for a grid in which something happens between a transaction's reads and its commit.
type racing struct {
	api.Backend
	get    func() *api.Entry
	commit func(ops []command.Op) (command.Result, error)
	events chan []api.Event
}

func (r racing) Get(_ context.Context, mapName, _ string) (*api.Entry, error) {
	if mapName != "default" {
		return nil, nil
	}
	return r.get(), nil
}

func (r racing) Write(_ context.Context, request command.Request) (command.Result, error) {
	if request.Ops[0].Target != "default" {
		return make(command.Result, len(request.Ops)), nil
	}
	return r.commit(request.Ops)
}

func (racing) Query(context.Context, api.Query) (api.QueryResult, error) {
	return api.QueryResult{}, nil
}

func (r racing) Watch(context.Context, string, string) (api.Stream, error) { return r, nil }

func (racing) Close() {}

func (r racing) Next(ctx context.Context) ([]api.Event, error) {
	select {
	case events := <-r.events:
		return events, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func serveRacing(t *testing.T, backend racing) *rawClient {
	_, address := serveAlone(t, resp.Options{
		Backend: backend, Now: time.Now, SlowTimeout: time.Hour, ScriptLimit: 200 * time.Millisecond,
		DeclaredMaps: func() []string { return nil }, Definitions: func() (*catalog.Catalog, error) { return new(catalog.Catalog), nil },
	})
	return dial(t, address)
}

func TestALockThatChangesHandsBeforeTheCommitIsNotReleased(t *testing.T) {
	lock := &api.Entry{Value: []byte("mine"), Version: 1}
	serveRacing(t, racing{get: func() *api.Entry { return lock }, commit: func(ops []command.Op) (command.Result, error) {
		lock = &api.Entry{Value: []byte("theirs"), Version: 2}
		if ops[0].If != command.IfVersion || ops[0].Version != 1 {
			t.Errorf("committed %v", ops)
		}
		return command.Result{{Status: command.ConditionFailed}}, nil
	}}).expect(lua(release, "1 lock mine") + " -> :0")
}

func TestACommitIsNotRepeatedAfterAnUnknownOutcome(t *testing.T) {
	var commits atomic.Int64
	serveRacing(t, racing{get: func() *api.Entry { return nil }, commit: func([]command.Op) (command.Result, error) {
		commits.Add(1)
		return nil, api.ErrUnknown
	}}).expect(lua(count, "2 a a")+" -> -UNKNOWN", lua(`redis.call('set', 'a', 1) while true do end`, "0")+" -> -ERR the script ran past its time limit")
	if commits.Load() != 1 {
		t.Errorf("%d commits", commits.Load())
	}
}

func TestASubscriberThatWouldMissAnEventIsCutOff(t *testing.T) {
	subscribe := func() (*rawClient, chan []api.Event) {
		events := make(chan []api.Event, 100)
		client := serveRacing(t, racing{events: events})
		client.expect("SUBSCRIBE __keyevent@0__:set -> *3")
		return client, events
	}
	client, events := subscribe()
	if events <- []api.Event{{Type: api.Missed, Missed: 1}, {Entry: api.Entry{Key: "k"}}}; client.reply() != "closed" {
		t.Error("it went on after a gap")
	}

	client, events = subscribe()
	for range cap(events) {
		events <- slices.Repeat([]api.Event{{Entry: api.Entry{Key: strings.Repeat("k", 1000)}}}, 1000)
	}
	gridtest.Eventually(t, "the end of a subscriber that does not read", func() bool {
		_, err := client.Write([]byte("\r\n"))
		return err != nil
	})
}
