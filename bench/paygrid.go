package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/client"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

var plugins = fmt.Sprintf(`plugins:
  relay: {address: "%%s"}
  cardpay:
    limits: {merchant: {max: %d}, acquirer: {max: %d}, system: {max: %d}}
    acquirers: [{name: main, protocol: simulated}]
`, loadgen.MerchantLimit, loadgen.AcquirerLimit, loadgen.SystemLimit)

// A paygridCluster is nodes with default settings but for their shards, and a client of all of them.
type paygridCluster struct {
	*localcluster.Cluster
	site     *site.Site
	grid     *grid.Grid
	store    loadgen.Store
	pending  *grid.Map[string, string]
	heard    atomic.Pointer[func(key string)]
	timeouts atomic.Int64
}

func startPaygrid(nodes int, shards string) func(context.Context, settings, *site.Site) (*subject, error) {
	return func(ctx context.Context, s settings, at *site.Site) (*subject, error) {
		p := &paygridCluster{site: at}
		relays, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		at.OnClose(func() { _ = relays.Close() })
		go p.hear(relays)
		p.Cluster, err = localcluster.Start(ctx, localcluster.Options{
			Binary: filepath.Join(s.binaries, "node"), Dir: at.Dir, Nodes: nodes,
			Config: fmt.Sprintf("cluster: {shards: %s}\n", shards) + s.extra + loadgen.Definitions + fmt.Sprintf(plugins, relays.Addr()),
			Prepare: func(n *localcluster.Node) (err error) {
				n.AdvertiseAddr, err = at.Route(n.ClusterAddr)
				return err
			},
		})
		if err != nil {
			return nil, err
		}
		at.OnClose(p.Kill)
		p.notePIDs()
		var servers []string
		for _, node := range p.Nodes {
			servers = append(servers, node.URL)
		}
		c, err := client.Connect(ctx, client.Options{Servers: servers})
		if err != nil {
			return nil, err
		}
		at.OnClose(c.Close)
		p.grid = c.Grid()
		p.store, p.pending = loadgen.GridStore(c.Grid()), grid.NewMap[string, string](c.Grid(), loadgen.PendingMap)
		return &subject{
			cluster: p, copies: 3, warmUp: time.Second, notice: 8 * time.Second,
			run: p.run, fill: p.fill, timeouts: p.timeouts.Load, index: p.index, schedule: p.schedule, restart: p.restart, size: p.size,
		}, nil
	}
}

func (p *paygridCluster) notePIDs() {
	p.site.PIDs = nil
	for _, node := range p.Nodes {
		p.site.PIDs = append(p.site.PIDs, node.PID())
	}
}

func (p *paygridCluster) restart(ctx context.Context) error {
	p.Kill()
	defer p.notePIDs()
	return p.Restart(ctx)
}

func (p *paygridCluster) size(ctx context.Context) (int64, error) {
	n, err := p.pending.Count(ctx)
	return int64(n), err
}

func (p *paygridCluster) run(ctx context.Context, w work, options loadgen.Options, stored int64) (loadgen.Result, error) {
	switch w {
	case card:
		return p.pay(ctx, options)
	case count:
		return loadgen.Run(ctx, options, p.count(stored))
	default:
		return runOn(p.store)(ctx, w, options, stored)
	}
}

func (p *paygridCluster) count(stored int64) loadgen.Operation {
	return func(ctx context.Context, _ int, number int64) error {
		n, err := p.pending.Count(ctx, grid.Where("merchant = ?", loadgen.NewPayment(number).Merchant))
		if err == nil && int64(n) != stored/loadgen.Merchants {
			return fmt.Errorf("counted %d", n)
		}
		return err
	}
}

// mostTimeouts is how many calls a load may repeat before it fails.
const mostTimeouts = 20

func (p *paygridCluster) fill(ctx context.Context, from, to int64) error {
	return inPieces(ctx, from, to, 1000, 6, func(ctx context.Context, from, to int64) error {
		values := map[string]string{}
		for number := from; number < to; number++ {
			payment := loadgen.NewPayment(number)
			values[payment.Key] = payment.Value
		}
		for {
			err := p.pending.PutMany(ctx, values, grid.TTL(ttl))
			if !errors.Is(err, grid.ErrUnknown) && !errors.Is(err, grid.ErrUnavailable) || ctx.Err() != nil {
				return err
			}
			if p.timeouts.Add(1) > mostTimeouts {
				return fmt.Errorf("over %d calls timed out in the load: %w", mostTimeouts, err)
			}
			fmt.Fprintf(os.Stderr, "repeating the puts from %d on: %v\n", from, err)
		}
	})
}

func (p *paygridCluster) index(ctx context.Context) error {
	definitions := loadgen.Definitions + "  " + loadgen.PendingMap + ": {indexes: [merchant]}\n"
	conn, err := p.dial(0)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.send(http.MethodPut, "/v1/config", definitions); err != nil {
		return err
	}
	// Until the index is whole a count scans, which takes far longer than this.
	return site.Await(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Millisecond)
		defer cancel()
		return p.count(million)(ctx, 0, 0)
	})
}

func (p *paygridCluster) schedule(ctx context.Context, deadlines []time.Time, heard func(string)) error {
	p.heard.Store(&heard)
	return inPieces(ctx, 0, int64(len(deadlines)), 1, 512, func(ctx context.Context, i, _ int64) error {
		payment := expiring(int(i))
		return p.pending.Put(ctx, payment.Key, payment.Value, grid.ExpiresAt(deadlines[i]))
	})
}

// hear reads the keys that the nodes' expiry listeners relay, until the nodes and the port are gone.
func (p *paygridCluster) hear(relays net.Listener) {
	for conn, err := relays.Accept(); err == nil; conn, err = relays.Accept() {
		go func(conn net.Conn) {
			defer conn.Close()
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if heard := p.heard.Load(); heard != nil {
					(*heard)(lines.Text())
				}
			}
		}(conn)
	}
}
