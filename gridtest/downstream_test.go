package gridtest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
)

// An echo answers with the request's body, and counts what arrives.
type echo struct{ arrived atomic.Int64 }

func (e *echo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	e.arrived.Add(1)
	_, _ = w.Write(body)
}

// post starts a call, and yields "ping", a status, "gave up" or "cut off".
func post(ctx context.Context, url string) <-chan string {
	heard := make(chan string, 1)
	go func() {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("ping"))
		answer, err := http.DefaultClient.Do(request)
		switch {
		case errors.Is(err, context.Canceled):
			heard <- "gave up"
		case err != nil:
			heard <- "cut off"
		default:
			defer answer.Body.Close()
			if body, _ := io.ReadAll(answer.Body); answer.StatusCode == http.StatusOK {
				heard <- string(body)
			} else {
				heard <- answer.Status
			}
		}
	}()
	return heard
}

func hears(t *testing.T, call <-chan string, want string) {
	t.Helper()
	if got := <-call; got != want {
		t.Fatalf("the caller got %q, want %q", got, want)
	}
}

func (e *echo) has(t *testing.T, want int64) {
	t.Helper()
	if got := e.arrived.Load(); got != want {
		t.Fatalf("%d calls arrived, want %d", got, want)
	}
}

func TestDownstreamFaults(t *testing.T) {
	for name, test := range map[string]struct {
		fault         func(gridtest.Calls) *gridtest.Fault
		caller        string
		before, after int64 // what has arrived before and after the release
	}{
		"Hold":         {gridtest.Calls.Hold, "gave up", 0, 1},
		"HoldAnswer":   {gridtest.Calls.HoldAnswer, "gave up", 1, 1},
		"Drop":         {gridtest.Calls.Drop, "gave up", 0, 0},
		"DropAnswer":   {gridtest.Calls.DropAnswer, "gave up", 1, 1},
		"CutOff":       {gridtest.Calls.CutOff, "cut off", 0, 0},
		"CutOffAnswer": {gridtest.Calls.CutOffAnswer, "cut off", 1, 1},
		"Fail":         {func(c gridtest.Calls) *gridtest.Fault { return c.Fail(502) }, "502 Bad Gateway", 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			service := &echo{}
			d := gridtest.NewDownstream(t, service)
			fault := test.fault(d.Next("POST /debits/{id}"))
			hears(t, post(t.Context(), d.URL()+"/other"), "ping")

			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			call := post(ctx, d.URL()+"/debits/1")
			if fault.Wait(); test.caller == "gave up" {
				giveUp()
			}
			hears(t, call, test.caller)
			hears(t, post(t.Context(), d.URL()+"/debits/2"), "ping")
			service.has(t, 2+test.before)
			fault.Release()
			gridtest.Eventually(t, "what was held", func() bool { return service.arrived.Load() == 2+test.after })
		})
	}
}

func TestAFaultOnEveryCallLastsUntilHeal(t *testing.T) {
	d := gridtest.NewDownstream(t, &echo{})
	d.Every("/").CutOff()
	hears(t, post(t.Context(), d.URL()), "cut off")
	hears(t, post(t.Context(), d.URL()), "cut off")
	d.Heal()
	d.Next("/").Delay(30 * time.Millisecond)
	start := time.Now()
	if hears(t, post(t.Context(), d.URL()), "ping"); time.Since(start) < 30*time.Millisecond {
		t.Fatal("the call was not delayed")
	}
}

func TestRelayFaults(t *testing.T) {
	service := &echo{}
	relay := gridtest.NewRelay(t, strings.TrimPrefix(gridtest.NewDownstream(t, service).URL(), "http://"))
	url := "http://" + relay.Addr()

	relay.Delay(30 * time.Millisecond)
	start := time.Now()
	if hears(t, post(t.Context(), url), "ping"); time.Since(start) < 30*time.Millisecond {
		t.Fatal("the call was not delayed")
	}

	relay.DropAnswers()
	call := post(t.Context(), url)
	hears(t, call, "cut off") // the service hangs up after its answer
	service.has(t, 2)

	relay.Drop()
	call = post(t.Context(), url)
	select {
	case got := <-call:
		t.Fatalf("a dropped call got %q", got)
	case <-time.After(50 * time.Millisecond):
	}
	relay.CutOff()
	hears(t, call, "cut off")
	hears(t, post(t.Context(), url), "cut off")
	service.has(t, 2)

	relay.Heal()
	hears(t, post(t.Context(), url), "ping")
}
