package hazelcast_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

type txn struct {
	*client
	id protocol.UUID
}

func (c *client) begin(timeout time.Duration) txn {
	return txn{c, c.succeed(c.request(0x150200).Long(timeout.Milliseconds()).Int(1).Int(1).Long(1)).UUID()}
}

func (x txn) in(kind protocol.Type) *protocol.Builder { return x.request(kind).UUID(x.id).Long(1) }
func (x txn) commit() *protocol.Builder               { return x.in(0x150100) }

func (x txn) put(mapName, key string, value serial.Data) *protocol.Builder {
	return x.in(0x0E0700).Text(mapName).Bytes(serial.String(key)).Bytes(value)
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	cluster := start(t, gridYAML)
	address := cluster.Node(0).Addr("hazelcast")
	holds := func(t *testing.T, mapName, key string, want serial.Data) {
		t.Helper()
		c := connect(t, address, reader)
		if got := c.succeed(c.get(mapName, key)).Bytes(); !bytes.Equal(got, want) {
			t.Errorf("%s of %s is %q, want %q", key, mapName, got, want)
		}
	}

	t.Run("a commit applies once, and only on its own connection", func(t *testing.T) {
		x := connect(t, address, writer).begin(time.Minute)
		x.succeed(x.put("once", "k", serial.Long(1)))
		other := txn{connect(t, address, writer), x.id}
		throws(t, other.client, other.commit(), "TransactionException", "another connection")
		x.succeed(x.commit())
		holds(t, "once", "k", serial.Long(1))
		x.succeed(x.remove("once", "k"))
		throws(t, x.client, x.commit(), "TransactionException", "has ended")
		holds(t, "once", "k", nil)
	})

	t.Run("a confirm is refused once its payment has expired", func(t *testing.T) {
		x := connect(t, address, writer).begin(time.Minute)
		x.succeed(x.set("open", "p", serial.Long(1), 20*time.Second))
		x.succeed(x.put("confirmed", "p", serial.Long(1)))
		x.succeed(x.in(0x0E0C00).Text("open").Bytes(serial.String("p")))
		cluster.Advance(21 * time.Second)
		gridtest.Eventually(t, "the expiry", func() bool { return x.succeed(x.get("open", "p")).Bytes() == nil })
		throws(t, x.client, x.commit(), "TransactionException", "changed or expired")
		holds(t, "confirmed", "p", nil)
	})

	t.Run("a commit waits for another's lock, up to its timeout", func(t *testing.T) {
		holder, c := connect(t, address, writer), connect(t, address, writer)
		holder.tryLock("locked", "k")
		x := c.begin(time.Minute)
		x.succeed(x.put("locked", "k", serial.Long(1)))
		x.send(x.commit())
		brief := connect(t, address, writer).begin(200 * time.Millisecond)
		_, _ = brief.call(brief.put("locked", "k", serial.Long(2))) // it may have timed out already
		throws(t, brief.client, brief.commit(), "TransactionException", "refused")
		holds(t, "locked", "k", nil)
		holder.succeed(holder.onKey(0x011300, "locked", "k", 1000))
		must.Get(x.response())
		holds(t, "locked", "k", serial.Long(1))
	})

	t.Run("one that is past its timeout applies nothing", func(t *testing.T) {
		x := connect(t, address, writer).begin(10 * time.Second)
		x.succeed(x.put("late", "k", serial.Long(1)))
		cluster.Advance(11 * time.Second)
		throws(t, x.client, x.commit(), "TransactionException", "timed out")
		holds(t, "late", "k", nil)
	})

	t.Run("a reader can commit an empty one, and write in none", func(t *testing.T) {
		x := connect(t, address, reader).begin(time.Minute)
		throws(t, x.client, x.put("once", "k", serial.Long(1)), "AccessControlException", "needs write")
		x.succeed(x.commit())
	})

	t.Run("keys and open transactions have bounds", func(t *testing.T) {
		x := connect(t, address, writer).begin(10 * time.Minute)
		for i := range 500 {
			x.succeed(x.put("many", fmt.Sprint("{k}", i), serial.Long(1)))
		}
		throws(t, x.client, x.put("many", "{k}", serial.Long(1)), "IllegalArgumentException", "500 keys")
		for range 1023 {
			x.begin(10 * time.Minute)
		}
		throws(t, x.client, x.request(0x150200).Long(1000), "HazelcastOverloadException", "1,024 open")
		x.succeed(x.commit())
		holds(t, "many", "{k}499", serial.Long(1))
	})
}
