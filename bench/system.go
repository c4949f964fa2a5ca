package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
)

// A system is something to measure.
type system struct {
	name     string
	survives string
	start    func(ctx context.Context, s settings, at *site.Site) (*subject, error)
	slow     bool // so that only the first round has it
}

const (
	consensus   = "power loss, a node, partitions"
	replication = "power loss; failover is not consensus"
)

var (
	paygrid          = system{name: "paygrid", survives: consensus, start: startPaygrid(3, "auto")}
	paygridSixShards = system{name: "paygrid, 6 shards", survives: consensus, start: startPaygrid(3, "6")}
	etcdShared       = system{name: "etcd", survives: consensus, start: startEtcd(true)}
	etcdLeaseEach    = system{name: "etcd, a lease for each key", survives: consensus, start: startEtcd(false)}
	plainValkey      = system{name: "Valkey, one node", survives: "nothing", start: startValkey(false)}
	postgres         = system{name: "PostgreSQL, one node", survives: "power loss", start: startPostgres}
	hazelcast        = system{name: "Hazelcast", survives: "a node", start: startHazelcast}

	// Valkey writes faster if it never rewrites its log, and restarts faster if it does, as by default.
	durableValkey   = system{name: "durable Valkey", survives: replication, start: startValkey(true, "--auto-aof-rewrite-percentage", "0")}
	rewritingValkey = system{name: durableValkey.name, survives: replication, start: startValkey(true)}
)

func sixShardsOn(nodes int) system {
	return system{name: fmt.Sprintf("%d nodes, 6 shards", nodes), survives: consensus, start: startPaygrid(nodes, "6")}
}

func (sys system) named(name string) system {
	sys.name = name
	return sys
}

func (sys system) once() system {
	sys.slow = true
	return sys
}

// A work is a kind of operation.
type work string

const (
	put       work = "put"
	overwrite work = "overwrite" // a put of a payment that is stored
	get       work = "get"       // of a payment that is stored
	cycle     work = "cycle"     // see load.Cycle
	count     work = "count"     // of one merchant's stored payments
	card      work = "card"      // a whole card payment over HTTP
)

// A subject is a running system. It has those of the functions that its scenarios need.
type subject struct {
	cluster *paygridCluster // nil for a peer
	copies  int             // of each entry
	warmUp  time.Duration   // before each kind of work
	notice  time.Duration   // that schedule needs for a flood

	// run applies load. The payments from 0 up to stored are there to be read.
	run func(ctx context.Context, w work, options loadgen.Options, stored int64) (loadgen.Result, error)
	// fill stores the payments of a range of numbers, by the quickest way.
	fill func(ctx context.Context, from, to int64) error
	// timeouts counts the calls that fill has had to repeat.
	timeouts func() int64
	// index makes count quick.
	index func(ctx context.Context) error
	// schedule stores expiring(i) for each deadline. Until ctx ends, heard gets each key that expires.
	schedule func(ctx context.Context, deadlines []time.Time, heard func(key string)) error
	// restart kills every server, and returns once all serve again.
	restart func(ctx context.Context) error
	// size counts the stored payments.
	size func(ctx context.Context) (int64, error)
}

func expiring(i int) loadgen.Payment { return loadgen.NewPayment(1e15 + int64(i)) }

// runOn is run for the works that a Store does.
func runOn(stores ...loadgen.Store) func(context.Context, work, loadgen.Options, int64) (loadgen.Result, error) {
	return func(ctx context.Context, w work, options loadgen.Options, stored int64) (loadgen.Result, error) {
		store := loadgen.Put(stores, ttl)
		return loadgen.Run(ctx, options, map[work]loadgen.Operation{
			put:       store,
			overwrite: func(ctx context.Context, client int, number int64) error { return store(ctx, client, number%stored) },
			get:       loadgen.Get(stores, stored),
			cycle:     loadgen.Cycle(stores),
		}[w])
	}
}

// inPieces calls store for each piece of a range, on so many goroutines.
func inPieces(ctx context.Context, from, to, piece int64, goroutines int, store func(ctx context.Context, from, to int64) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(goroutines)
	for ; from < to && ctx.Err() == nil; from += piece {
		from := from
		group.Go(func() error { return store(ctx, from, min(from+piece, to)) })
	}
	return group.Wait()
}
