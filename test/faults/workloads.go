package faults

import (
	"context"
	"time"
)

// A workload is one kind of caller, and the judge of what it saw. Its exported fields are its history.
type workload interface {
	// run starts calls until stop closes, and returns when all have ended.
	run(ctx context.Context, s *stage, stop <-chan struct{})
	// check runs on a healed cluster. It waits for what is still due, and then judges.
	check(ctx context.Context, s *stage) Finding
}

// A paymentHost is a workload that needs a plugin, and a simulated host for that to call.
type paymentHost interface {
	// startHost returns the plugin's section of grid.yaml, indented to stand under "plugins:".
	startHost(ctx context.Context, options Options) (section string, stop func(), err error)
}

func newWorkloads() map[string]workload {
	sales := &cards{}
	return map[string]workload{
		"keys":             &registers{port: nativePort, pace: 25 * time.Millisecond},
		"redis keys":       &registers{port: redisPort, pace: 60 * time.Millisecond},
		"hazelcast keys":   &registers{port: hazelcastPort, pace: 60 * time.Millisecond},
		"retries":          &counts{},
		"expiry":           &expiries{},
		"redis expiry":     &portExpiries{port: redisPort, first: 1e8},
		"hazelcast expiry": &portExpiries{port: hazelcastPort, first: 2e8},
		"limits":           &limits{},
		"queue":            &tasks{},
		"cards":            sales,
		"holds":            &holds{cards: sales},
		"qr":               &purchases{},
		"replicas":         &replicas{},
	}
}
