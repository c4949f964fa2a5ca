package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// startValkey runs one server that stores nothing or, if durable, a primary and two replicas that
// sync every write.
func startValkey(durable bool, flags ...string) func(context.Context, settings, *site.Site) (*subject, error) {
	return func(ctx context.Context, s settings, at *site.Site) (*subject, error) {
		logging.Disable() // of each dial that comes before its server listens
		addresses, err := localcluster.FreeAddresses(3)
		if err != nil {
			return nil, err
		}
		if !durable {
			addresses = addresses[:1]
		}
		v := &valkey{site: at, durable: durable, flags: flags}
		for _, address := range addresses {
			server := redis.NewClient(&redis.Options{Addr: address, PoolSize: max(s.clients, crowd) + 1, ReadTimeout: restartTimeout})
			at.OnClose(func() { _ = server.Close() })
			v.servers = append(v.servers, server)
		}
		v.Client = v.servers[0]
		if err := v.spawn(); err != nil {
			return nil, err
		}
		err = site.Await(ctx, func(ctx context.Context) error {
			info, err := v.Info(ctx, "replication").Result()
			if err == nil && strings.Count(info, "state=online") < len(addresses)-1 {
				return errors.New("the replicas are not online")
			}
			return errors.Join(err, admit.Load(ctx, v).Err(), takeDue.Load(ctx, v).Err())
		})
		if durable {
			go v.prod(ctx)
		}
		return &subject{
			copies: len(addresses), warmUp: time.Second, run: runOn(v), fill: v.fill, schedule: v.schedule, restart: v.restart,
			size: func(ctx context.Context) (int64, error) { return v.DBSize(ctx).Result() },
		}, err
	}
}

type valkey struct {
	*redis.Client // of the primary
	servers       []*redis.Client
	site          *site.Site
	flags         []string
	durable       bool
	begun, done   atomic.Int64 // writes
}

func (v *valkey) spawn() error {
	route, err := v.site.Route(v.Options().Addr)
	if err != nil {
		return err
	}
	_, primary, _ := net.SplitHostPort(route)
	for i, server := range v.servers {
		host, port, _ := net.SplitHostPort(server.Options().Addr)
		if err := os.MkdirAll(filepath.Join(v.site.Dir, port), 0o700); err != nil {
			return err
		}
		args := append([]string{"--bind", host, "--port", port, "--dir", port, "--save", "", "--repl-diskless-sync-delay", "0"}, v.flags...)
		if v.durable {
			args = append(args, "--appendonly", "yes", "--appendfsync", "always")
		}
		if i > 0 {
			args = append(args, "--replicaof", host, primary)
		}
		if err := v.site.Spawn(port, exec.Command("valkey-server", args...), syscall.SIGKILL); err != nil {
			return err
		}
	}
	return nil
}

// restart returns once each server has read its own log. The replicas may then copy the primary's data
// anew, which only a durable write has to wait for.
func (v *valkey) restart(ctx context.Context) error {
	v.site.Kill()
	if err := v.spawn(); err != nil {
		return err
	}
	var loading errgroup.Group
	for _, server := range v.servers {
		// A probe that repeated with a backoff would miss the moment.
		probe := redis.NewClient(&redis.Options{Addr: server.Options().Addr, MaxRetries: -1, DialerRetries: 1, PoolSize: 1000})
		defer probe.Close()
		loading.Go(func() error {
			return site.Await(ctx, func(ctx context.Context) error { return probe.DBSize(ctx).Err() })
		})
	}
	return loading.Wait()
}

// prod has the primary ask its replicas for their offsets whenever writes have stalled for a
// millisecond. A replica answers WAITAOF's own question before it syncs, so a write that no other
// follows would wait for the replica's next report, up to a second later.
func (v *valkey) prod(ctx context.Context) {
	for seen := int64(0); ctx.Err() == nil; time.Sleep(time.Millisecond) {
		done := v.done.Load()
		if done == seen && v.begun.Load() > done {
			v.Do(ctx, "WAIT", 3, 1) // for more replicas than there are
		}
		seen = done
	}
}

// write sends commands and, in the same round trip, waits until they are on two disks.
func (v *valkey) write(ctx context.Context, commands func(redis.Pipeliner)) error {
	v.begun.Add(1)
	defer v.done.Add(1)
	_, err := v.Pipelined(ctx, func(p redis.Pipeliner) error {
		if commands(p); v.durable {
			p.Do(ctx, "WAITAOF", 1, 1, 0)
		}
		return nil
	})
	return err
}

func (v *valkey) Put(ctx context.Context, payment loadgen.Payment, ttl time.Duration) error {
	return v.write(ctx, func(p redis.Pipeliner) { p.Set(ctx, payment.Key, payment.Value, ttl) })
}

func (v *valkey) Get(ctx context.Context, key string) (string, error) {
	return v.Client.Get(ctx, key).Result()
}

// admit keeps a sorted set of deadlines for each limit, so a dead caller's place comes back.
var admit = redis.NewScript(`
for i, set in ipairs(KEYS) do
  redis.call('ZREMRANGEBYSCORE', set, 0, ARGV[2])
  if redis.call('ZCARD', set) >= tonumber(ARGV[3 + i]) then return redis.error_reply('over a limit') end
end
for _, set in ipairs(KEYS) do redis.call('ZADD', set, ARGV[3], ARGV[1]) end
return 1`)

func limitSets(p loadgen.Payment) []string { return []string{p.Merchant, p.Acquirer, p.System} }

func (v *valkey) Admit(ctx context.Context, payment loadgen.Payment, ttl time.Duration) error {
	return v.write(ctx, func(p redis.Pipeliner) {
		admit.EvalSha(ctx, p, limitSets(payment), payment.Key, time.Now().UnixMilli(), time.Now().Add(ttl).UnixMilli(),
			loadgen.MerchantLimit, loadgen.AcquirerLimit, loadgen.SystemLimit)
	})
}

func (v *valkey) Release(ctx context.Context, payment loadgen.Payment) error {
	return v.write(ctx, func(p redis.Pipeliner) {
		for _, set := range limitSets(payment) {
			p.ZRem(ctx, set, payment.Key)
		}
	})
}

func (v *valkey) Confirm(ctx context.Context, payment loadgen.Payment) (bool, error) {
	var removed *redis.IntCmd
	err := v.write(ctx, func(p redis.Pipeliner) { removed = p.Del(ctx, payment.Key) })
	return removed.Val() == 1, err
}

func (v *valkey) fill(ctx context.Context, from, to int64) error {
	return inPieces(ctx, from, to, 1000, 4, func(ctx context.Context, from, to int64) error {
		return v.write(ctx, func(p redis.Pipeliner) {
			for number := from; number < to; number++ {
				payment := loadgen.NewPayment(number)
				p.Set(ctx, payment.Key, payment.Value, ttl)
			}
		})
	})
}

var takeDue = redis.NewScript(`
local due = redis.call('ZRANGEBYSCORE', KEYS[1], 0, ARGV[1], 'LIMIT', 0, 1000)
if #due > 0 then
  redis.call('ZREM', KEYS[1], unpack(due))
  redis.call('DEL', unpack(due))
end
return due`)

// schedule keeps the deadlines in a sorted set and polls it every 10 ms. Valkey's own expiry
// samples keys, and takes minutes to find these among a million.
func (v *valkey) schedule(ctx context.Context, deadlines []time.Time, heard func(string)) error {
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			due, err := takeDue.Run(ctx, v, []string{"deadlines"}, time.Now().UnixMilli()).StringSlice()
			if err != nil {
				if ctx.Err() == nil {
					fmt.Fprintln(os.Stderr, "polling Valkey:", err)
				}
				return
			}
			for _, key := range due {
				heard(key)
			}
		}
	}()
	return v.write(ctx, func(p redis.Pipeliner) {
		for i, deadline := range deadlines {
			payment := expiring(i)
			p.Set(ctx, payment.Key, payment.Value, 0)
			p.ZAdd(ctx, "deadlines", redis.Z{Score: float64(deadline.UnixMilli()), Member: payment.Key})
		}
	})
}
