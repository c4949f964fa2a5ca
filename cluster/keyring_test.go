package cluster

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/wiring"
)

func TestGossipAndGreetingsTakeExactlyTheKeysThatWereSet(t *testing.T) {
	key := func(b byte) []byte { return bytes.Repeat([]byte{b}, 32) }
	g := newGrid(t, wiring.Cluster{Shards: 1, GossipKey: key(1)})
	a, b := g.run(g.options("a")), g.run(g.options("b"))
	for _, keys := range [][][]byte{{key(1), key(2), key(3)}, {key(2), key(3)}, {key(4), key(2)}} {
		must.OK(t, a.SetGossipKeys(keys[0], keys[1:]))
		if held := a.keyring.GetKeys(); !reflect.DeepEqual(held, keys) {
			t.Fatalf("the ring has %v, not %v", held, keys)
		}
	}
	if a.accepts(b.greeting()) {
		t.Error("a key that was dropped still greets")
	}
	must.OK(t, b.SetGossipKeys(key(2), [][]byte{key(4)}))
	if !a.accepts(b.greeting()) || !b.accepts(a.greeting()) {
		t.Error("nodes that accept each other's keys do not greet")
	}
}
