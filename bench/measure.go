package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"github.com/paygrid/paygrid/internal/load"
)

const (
	ttl = time.Hour
	// fixedRate is one that every system can keep up with.
	fixedRate = 1000
)

// measure starts a system and takes one sample of each figure.
func measure(ctx context.Context, s settings, sys system, results *report) error {
	dir, err := os.MkdirTemp("", "paygrid-bench")
	if err != nil {
		return err
	}
	at := &site{settings: s, dir: dir}
	defer at.close()
	stores, err := sys.start(ctx, at)
	if err != nil {
		return err
	}
	if idle, err := at.usage(); err == nil && s.works.MatchString("Idle") {
		results.add(figure{"Idle memory per server", "MiB", lower}, sys, float64(idle.resident)/(1<<20)/float64(len(at.pids)))
	}

	// The warm-up also stores what the gets read.
	put := load.Put(stores, ttl)
	warm, err := load.Run(ctx, load.Options{Clients: s.clients, Duration: time.Second}, put)
	if err != nil {
		return err
	}
	used := int64(warm.Operations())
	for _, work := range []struct {
		name      string
		operation load.Operation
		options   load.Options
	}{
		{"Put with a TTL", put, load.Options{Clients: s.clients}},
		{"Get", load.Get(stores, used), load.Options{Clients: s.clients}},
		{"Payment cycle", load.Cycle(stores), load.Options{Clients: s.clients}},
		{"One client's put", put, load.Options{Clients: 1}},
		{fmt.Sprintf("Put at %d a second", fixedRate), put, load.Options{Clients: s.clients, Rate: fixedRate}},
	} {
		if !s.works.MatchString(work.name) {
			continue
		}
		work.options.Duration, work.options.First = s.duration, used
		before, _ := at.usage()
		result, err := load.Run(ctx, work.options, work.operation)
		if err != nil {
			return fmt.Errorf("%s: %w", work.name, err)
		}
		used += int64(result.Operations())
		switch after, err := at.usage(); {
		case work.options.Clients == 1:
			results.add(figure{work.name + ", median", "ms", lower}, sys, result.Latency(0.5).Seconds()*1000)
		case work.options.Rate > 0:
			results.add(figure{work.name + ", p99", "ms", lower}, sys, result.Latency(0.99).Seconds()*1000)
		default:
			results.add(figure{work.name, "per second", higher}, sys, result.PerSecond())
			if err == nil {
				results.add(figure{work.name + ", servers' CPU", "µs each", lower}, sys, (after.cpu-before.cpu)*1e6/float64(result.Operations()))
			}
		}
	}
	return nil
}

// usage is what a system's servers have used together. Only Linux tells.
type usage struct {
	cpu      float64 // seconds
	resident int
}

func (at *site) usage() (total usage, err error) {
	for _, pid := range at.pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return total, err
		}
		stat, err := process.Stat()
		if err != nil {
			return total, err
		}
		total.cpu, total.resident = total.cpu+stat.CPUTime(), total.resident+stat.ResidentMemory()
	}
	return total, nil
}
