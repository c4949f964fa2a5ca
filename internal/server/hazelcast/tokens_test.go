package hazelcast_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestTokensThroughReloads(t *testing.T) {
	t.Parallel()
	const secret = "the-secret-that-changes"
	cluster, address := alone(t, gridtest.Options{Config: gridYAML})
	reload := func(t *testing.T, keys string) {
		text := gridYAML
		if keys != "" {
			text = strings.Replace(text, "  tokens:\n", fmt.Sprintf("  tokens:\n    - {name: changes, secret: %s, %s}\n", secret, keys), 1)
		}
		_, err := cluster.Reload(text)
		must.OK(t, err)
	}

	t.Run("one that goes loses its connection", func(t *testing.T) {
		reload(t, "role: write")
		goes, stays := connect(t, address, secret), connect(t, address, writer)
		goes.listenForExpiry("pending")
		reload(t, "")
		closes(t, goes)
		stays.succeed(stays.get("m", "k"))
		if dial(t, address).authenticate("dev", secret) == 0 {
			t.Error("the secret is still taken")
		}
	})

	t.Run("one that loses a map hears none of its events, and keeps none from others", func(t *testing.T) {
		reload(t, "role: write")
		narrowed, other := connect(t, address, secret), connect(t, address, writer)
		narrowed.listenForExpiry("pending")
		narrowed.succeed(narrowed.request(0x011900).Bool(true).Int(1).Bool(false).Text("pending")) // live, for what is added
		reload(t, "role: write, maps: [m]")
		other.listenForExpiry("pending")
		const events = 20 // each goes to one client, by chance
		for i := range events {
			other.succeed(other.set("pending", fmt.Sprint(i), serial.String("v"), time.Millisecond))
		}
		for heard := map[string]bool{}; len(heard) < events; {
			key, _, _ := strings.Cut(other.expired(), "=")
			heard[key] = true
			other.succeed(other.remove("pending.unacked", key))
		}
		throws(t, narrowed, narrowed.get("pending", "0"), "AccessControlException", "reaches only")
		if len(narrowed.events) > 0 {
			t.Errorf("it heard %d events", len(narrowed.events))
		}
	})

	t.Run("a connection too many is closed unanswered, until another leaves", func(t *testing.T) {
		reload(t, "")
		reload(t, "role: write, max_connections: 1")
		admitted := func() bool {
			c := dial(t, address)
			must.Get(c.conn.Write([]byte(protocol.Preamble)))
			answer, err := c.call(c.request(0x000100).UUID(c.id).Byte(1).Text("dev").Bytes(nil).Text(secret))
			if err == nil && answer.Byte() != 0 {
				t.Error("it was told of bad credentials, and would give up")
			}
			return err == nil
		}
		first := connect(t, address, secret)
		if admitted() {
			t.Error("a second connection was admitted")
		}
		must.OK(t, first.conn.Close())
		gridtest.Eventually(t, "the seat to be free", admitted)
	})

	t.Run("a batch past the burst goes whole, and the calls after it are to be repeated", func(t *testing.T) {
		reload(t, "role: write, rate: 0.001")
		c, other := connect(t, address, secret), connect(t, address, writer)
		putAll := c.request(0x012C00).Bool(false).Text("m").Begin()
		for i := range api.MaxOps + 1 {
			putAll.Bytes(serial.String(fmt.Sprint(i))).Bytes(serial.String("v"))
		}
		c.succeed(putAll.End())
		throws(t, c, c.get("m", "0"), "RetryableHazelcastException", "past its rate")
		throws(t, c, c.request(0x012D00).Text("m"), "RetryableHazelcastException", "past its rate")
		if other.succeed(other.get("m", fmt.Sprint(api.MaxOps))).Bytes() == nil {
			t.Error("the batch's last key is missing")
		}
	})
}
