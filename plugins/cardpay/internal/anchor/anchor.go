// Package anchor owns the writes of leases that reversals depend on.
//
// A node that is past its memory budget or short of disk takes no new entry, and a lease that has run
// out is one. It does take a transaction that also changes a live entry of the plugin's. So each
// lease has one beside it that never expires.
package anchor

import (
	"context"

	"github.com/paygrid/paygrid/grid"
)

// Put is m.Put for a key without braces. Once it has succeeded for a key, it needs no room for it again.
func Put[V any](ctx context.Context, txn *grid.Txn, m *grid.Map[string, V], key string, value V, options ...grid.Option) error {
	var empty V
	m.In(txn).Put(key, value, options...)
	m.In(txn).Put("{"+key+"}/anchor", empty, grid.TTL(0))
	return txn.Commit(ctx)
}
