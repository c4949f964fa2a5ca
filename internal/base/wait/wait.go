// Package wait owns the pauses that a context can cut short.
package wait

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// For waits for d, and reports whether ctx still lives.
func For(ctx context.Context, d time.Duration) bool { return Until(ctx, d, nil) }

// Until is For, and also ends when wake closes or yields.
func Until(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Jittered is Doubling with each pause varied by a third, so that callers which failed together do
// not return together.
func Jittered(first, most time.Duration) *backoff.ExponentialBackOff {
	pauses := Doubling(first, most)
	pauses.RandomizationFactor = 1.0 / 3
	return pauses
}

// Doubling returns pauses that double from first up to most, without jitter.
func Doubling(first, most time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: most, Multiplier: 2}
}

// Signal wakes the receiver of a channel with room for one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
