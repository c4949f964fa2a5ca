package gridtest

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
)

// A Downstream is an HTTP service that a plugin calls, behind a network that the test can break:
//
//	bank.Next("POST /debits").DropAnswer()
//
// It is safe for concurrent use. For other protocols there is Relay.
type Downstream struct {
	t       testing.TB
	service http.Handler
	server  *httptest.Server
	closed  context.Context

	mu     sync.Mutex
	faults []*Fault
}

// NewDownstream serves a handler on loopback until the test ends. To put it before a service that
// runs elsewhere, give it an httputil.ReverseProxy.
func NewDownstream(t testing.TB, service http.Handler) *Downstream {
	d := &Downstream{t: t, service: service, closed: t.Context()}
	d.server = httptest.NewUnstartedServer(http.HandlerFunc(d.serve))
	// net/http repeats some calls that fail on a used connection, which would hide the fault.
	d.server.Config.SetKeepAlivesEnabled(false)
	d.server.Start()
	t.Cleanup(d.server.Close)
	return d
}

// URL returns the address to give to the plugin.
func (d *Downstream) URL() string { return d.server.URL }

// Next picks the next call that matches a pattern of http.ServeMux; "/" matches any.
func (d *Downstream) Next(pattern string) Calls { return Calls{d, pattern, true} }

// Every picks each call that matches, until Heal or the fault's Release.
func (d *Downstream) Every(pattern string) Calls { return Calls{d, pattern, false} }

// Heal releases every fault.
func (d *Downstream) Heal() {
	d.mu.Lock()
	faults := d.faults
	d.faults = nil
	d.mu.Unlock()
	for _, fault := range faults {
		fault.Release()
	}
}

// Calls are the calls that a fault is for. A call meets only the oldest fault that matches it.
type Calls struct {
	downstream *Downstream
	pattern    string
	once       bool
}

// Delay makes the request arrive late by d of real time, even if its caller has given up.
func (c Calls) Delay(d time.Duration) *Fault { return c.add(&Fault{effect: hold, limit: max(d, 1)}) }

// Hold keeps the request back until Release. It then arrives, even if its caller has given up.
func (c Calls) Hold() *Fault { return c.add(&Fault{effect: hold}) }

// HoldAnswer lets the service act, and keeps its answer back until Release.
func (c Calls) HoldAnswer() *Fault { return c.add(&Fault{effect: hold, onAnswer: true}) }

// Drop loses the request. Its caller hears nothing.
func (c Calls) Drop() *Fault { return c.add(&Fault{effect: drop}) }

// DropAnswer lets the service act, and loses its answer. The caller hears nothing.
func (c Calls) DropAnswer() *Fault { return c.add(&Fault{effect: drop, onAnswer: true}) }

// CutOff closes the connection before the request arrives.
func (c Calls) CutOff() *Fault { return c.add(&Fault{effect: cutOff}) }

// CutOffAnswer lets the service act, and closes the connection in place of its answer.
func (c Calls) CutOffAnswer() *Fault { return c.add(&Fault{effect: cutOff, onAnswer: true}) }

// Fail answers with a bare status, as a proxy would. The request does not arrive.
func (c Calls) Fail(status int) *Fault { return c.add(&Fault{effect: fail, status: status}) }

func (c Calls) add(f *Fault) *Fault {
	f.calls, f.matcher = c, http.NewServeMux()
	f.matcher.Handle(c.pattern, c.downstream.service)
	f.released, f.release = context.WithCancel(c.downstream.closed)
	c.downstream.mu.Lock()
	defer c.downstream.mu.Unlock()
	c.downstream.faults = append(c.downstream.faults, f)
	return f
}

func (d *Downstream) faultFor(r *http.Request) *Fault {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.faults, func(f *Fault) bool {
		_, pattern := f.matcher.Handler(r)
		return pattern != "" && !f.spent && f.released.Err() == nil
	})
	if i < 0 {
		return nil
	}
	d.faults[i].spent = d.faults[i].calls.once
	return d.faults[i]
}

func (d *Downstream) serve(w http.ResponseWriter, r *http.Request) {
	fault := d.faultFor(r)
	if fault == nil {
		d.service.ServeHTTP(w, r)
		return
	}
	// The request is on the network now, and no longer depends on its caller.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	request, answer := r.WithContext(d.closed), httptest.NewRecorder()
	request.Body = io.NopCloser(bytes.NewReader(body))
	if fault.onAnswer {
		d.service.ServeHTTP(answer, request)
	}
	if !fault.strike(r.Context()) {
		panic(http.ErrAbortHandler)
	}
	if fault.effect == fail {
		answer.WriteHeader(fault.status)
	} else if !fault.onAnswer {
		d.service.ServeHTTP(answer, request)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // the caller may have gone
}
