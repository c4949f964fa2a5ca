package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	// tryFor is short of most faults, so that a repeat often races the try that it gave up on.
	tryFor = 1500 * time.Millisecond
	// mostCalls bounds the calls that one workload has open.
	mostCalls = 64
	// dueWithin is how long a healed cluster gets to finish what it owes.
	dueWithin = 45 * time.Second
)

// every starts a call at each tick, whether or not earlier ones have ended: callers that are stuck
// on one node must not keep the others from being tested. It returns when all have ended.
func every(interval time.Duration, stop <-chan struct{}, call func(number int)) {
	ticker, places := time.NewTicker(interval), make(chan struct{}, mostCalls)
	defer ticker.Stop()
	var calls sync.WaitGroup
	defer calls.Wait()
	for number := 0; ; {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		if len(places) < cap(places) {
			places <- struct{}{}
			own := number
			number++
			calls.Go(func() { call(own); <-places })
		}
	}
}

// A records is a history that many calls add to.
type records[T any] struct {
	mu  sync.Mutex
	All []T
}

func (r *records[T]) add(record T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.All = append(r.All, record)
}

func (s *stage) anyMember() *member {
	serving := *s.serving.Load()
	return serving[rand.IntN(len(serving))]
}

// try makes one call with the Go client.
func (s *stage) try(ctx context.Context, within time.Duration, call func(context.Context, *grid.Grid) error) error {
	return s.tryMember(ctx, within, func(ctx context.Context, m *member) error { return call(ctx, m.anyGrid()) })
}

// tryMember makes one call through any node. An error that is not among the expected ones is a violation.
func (s *stage) tryMember(ctx context.Context, within time.Duration, call func(context.Context, *member) error) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	m := s.anyMember()
	err := call(ctx, m)
	if err != nil && !unanswered(err) && !errors.Is(err, grid.ErrLimit) {
		s.surprise("%s answered: %v", m.Name, err)
	}
	return err
}

func unanswered(err error) bool {
	return errors.Is(err, grid.ErrUnavailable) || errors.Is(err, grid.ErrUnknown)
}

// insist repeats a call, which must tolerate that, until it has an answer. It reports whether that was yes.
func (s *stage) insist(ctx context.Context, call func(context.Context, *grid.Grid) error) bool {
	patient, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	var err error
	if !await(patient, func() bool { err = s.try(patient, tryFor, call); return !unanswered(err) }) && ctx.Err() == nil {
		s.surprise("a call never got an answer: %v", err)
	}
	return err == nil
}

func (s *stage) surprise(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.surprises = append(s.surprises, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

type request struct {
	method, path, body, idempotencyKey, token string
	answer                                    any // if set, the body is also decoded into it
}

// A reply is an HTTP answer. Its Code is 0 if none came.
type reply struct {
	Code    int
	ID      string `json:",omitempty"`
	Status  string `json:",omitempty"` // of the payment, if the body was one
	Detail  string `json:",omitempty"`
	Problem string `json:",omitempty"` // its code, if the body was one
}

// insistHTTP repeats a request, which must tolerate that, until its answer is final or ctx ends. It
// returns the last answer.
func (s *stage) insistHTTP(ctx context.Context, q request, final func(reply) bool) (last reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	for ; ctx.Err() == nil; wait.For(ctx, 150*time.Millisecond) {
		if answer := s.send(ctx, q); answer.Code != 0 {
			if last = answer; final(last) {
				return last, nil
			}
		}
	}
	return last, fmt.Errorf("%s %s got no final answer; the last was %+v", q.method, q.path, last)
}

func (s *stage) send(ctx context.Context, q request) reply {
	ctx, cancel := context.WithTimeout(ctx, 2*tryFor)
	defer cancel()
	m := s.anyMember()
	outgoing, err := http.NewRequestWithContext(ctx, q.method, m.URL+q.path, strings.NewReader(q.body))
	if err != nil {
		return reply{}
	}
	outgoing.Header.Set("Content-Type", "application/json")
	if q.idempotencyKey != "" {
		outgoing.Header.Set("Idempotency-Key", q.idempotencyKey)
	}
	if q.token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+q.token)
	}
	response, err := s.web.Do(outgoing)
	if err != nil {
		return reply{}
	}
	defer response.Body.Close()
	var body struct {
		ID, Detail string
		Status     any // a number in a problem
		Code       any
	}
	data, err := io.ReadAll(response.Body)
	if err != nil || len(data) > 0 && (json.Unmarshal(data, &body) != nil || q.answer != nil && json.Unmarshal(data, q.answer) != nil) {
		return reply{}
	}
	// The last release answers so to a claim or an ack that reaches a node before it has joined.
	ofWorker := strings.HasSuffix(q.path, "/ack") || strings.Contains(q.path, "/claim?")
	if response.StatusCode == http.StatusInternalServerError && (!s.runsRelease(m) || !ofWorker) {
		s.surprise("%s answered %s %s with 500: %s", m.Name, q.method, q.path, body.Detail)
	}
	status, _ := body.Status.(string)
	problem, _ := body.Code.(string)
	return reply{response.StatusCode, body.ID, status, body.Detail, problem}
}

// await reports whether condition held before ctx ended.
func await(ctx context.Context, condition func() bool) bool {
	for ; !condition(); wait.For(ctx, 50*time.Millisecond) {
		if ctx.Err() != nil {
			return false
		}
	}
	return true
}

// settle judges again and again, until nothing is wrong or what is due has had its time.
func settle(ctx context.Context, judge func() Finding) Finding {
	ctx, cancel := context.WithTimeout(ctx, dueWithin)
	defer cancel()
	for {
		if finding := judge(); len(finding.Violations) == 0 || ctx.Err() != nil {
			return finding
		}
		wait.For(ctx, 500*time.Millisecond)
	}
}

func tally(counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[name], " ", name))
	}
	return strings.Join(parts, ", ")
}
