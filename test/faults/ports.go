package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/paygrid/paygrid/grid"
)

// A port is a protocol by which callers reach a key.
type port struct {
	name   string
	writes []string // the kinds of operation to draw from
	// perform fills in the operation's answer. It gives grid.ErrUnavailable for one that was surely not
	// applied, and grid.ErrUnknown for one that may have been.
	perform func(ctx context.Context, m *member, mapName, key string, op *operation) error
}

var (
	nativePort    = port{"key", []string{"put", "put", "put", "swap", "swap", "remove"}, performNative}
	redisPort     = port{"redis", []string{"put", "put", "add", "remove"}, performRedis}
	hazelcastPort = port{"hazelcast", []string{"put", "put", "add", "swap", "remove"}, performHazelcast}
)

// perform makes one call through a port of any node.
func (s *stage) perform(ctx context.Context, p port, mapName, key string, op *operation) error {
	return s.tryMember(ctx, tryFor, func(ctx context.Context, m *member) error { return p.perform(ctx, m, mapName, key, op) })
}

func performNative(ctx context.Context, through *member, mapName, key string, op *operation) (err error) {
	switch m := grid.NewMap[string, int](through.anyGrid(), mapName); op.Kind {
	case "get":
		op.Value, _, err = m.Get(ctx, key)
	case "put":
		err = m.Put(ctx, key, op.Value)
	case "swap":
		op.Done, err = m.CompareAndSwap(ctx, key, op.Old, op.Value)
	case "remove":
		op.Done, err = m.Remove(ctx, key)
	}
	return err
}

func init() { logging.Disable() } // of each dial to a node that is down

// connectRedis turns the client's own retries off, as docs/redis.md advises.
func (s *stage) connectRedis(address string) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: address, TLSConfig: s.tls, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true, PoolSize: 3 * mostCalls, MaxIdleConns: idleConnections,
	})
}

func performRedis(ctx context.Context, m *member, mapName, key string, op *operation) (err error) {
	switch key = mapName + ":" + key; op.Kind {
	case "get":
		op.Value, err = m.redis.Get(ctx, key).Int()
	case "put":
		err = m.redis.Set(ctx, key, op.Value, op.TTL).Err()
	case "add":
		op.Done, err = m.redis.SetNX(ctx, key, op.Value, 0).Result()
	case "remove":
		var removed int64
		removed, err = m.redis.Del(ctx, key).Result()
		op.Done = removed == 1
	}
	_, answered := errors.AsType[redis.Error](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case err == nil || errors.Is(err, redis.Nil):
		return nil
	case answered && strings.HasPrefix(err.Error(), "UNAVAILABLE "), network != nil && network.Op == "dial":
		return fmt.Errorf("%w: %w", grid.ErrUnavailable, err)
	case !answered || strings.HasPrefix(err.Error(), "UNKNOWN "):
		return fmt.Errorf("%w: %w", grid.ErrUnknown, err)
	}
	return err
}
