package grid

import (
	"context"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// TxnAcross starts a transaction on one key in maps that need not share a slot, as a map with limits
// does not. It returns nil unless one shard holds the key in all of them, and always on a client. So
// it saves commits for a caller that can also take its steps in separate transactions. It should
// do that too if Commit fails with ErrInvalid, as it does once the keys no longer share a shard.
// An idempotency key does not carry over from such a transaction to the separate ones.
func (g *Grid) TxnAcross(key string, maps ...string) *Txn {
	host, inside := g.backend.(api.Host)
	if !inside {
		return nil
	}
	shared := -1
	for _, name := range maps {
		shard, known := host.ShardOf(name, key)
		if !known || shared >= 0 && shard != shared {
			return nil
		}
		shared = shard
	}
	return &Txn{backend: acrossSlots{host}}
}

// acrossSlots is a backend whose transactions need only share a shard.
type acrossSlots struct{ api.Backend }

func (b acrossSlots) Write(ctx context.Context, request command.Request) (command.Result, error) {
	request.AcrossSlots = true
	return b.Backend.Write(ctx, request)
}
