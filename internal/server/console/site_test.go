package console_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const (
	adminToken  = "the-admins-secret-token"
	readerToken = "the-readers-secret-token"
	narrowToken = "the-narrow-secret-token"

	// bouncing is the address for which the mailer fails without giving up.
	bouncing = "bouncing"

	// markup is what a user may store, and must read the same on the page.
	markup = `<b id="markup">Tom & Jerry's</b>`

	definitions = `
security:
  tokens:
    - {name: root, secret: ` + adminToken + `, role: admin}
    - {name: oncall, secret: ` + readerToken + `, role: read}
    - {name: till, secret: ` + narrowToken + `, role: read, maps: [inflight]}
maps:
  orders:
    listeners: [{name: lapse, on: [Expired], handler: lapse}]
  inflight:
    limits: [{by: acquirer, max: 50}, {by: merchant, max: 10, overrides: {KIOSK: 1}}]
queues: {mail: {}}
plugins:
  cardpay:
    confirm_within: 1h
    acquirers: [{name: main, protocol: simulated}, {name: rigid, protocol: rigid, prefixes: ["5"]}]
`
)

// mailer has a handler with stages, which gives up the first time that it meets a value.
type mailer struct{}

func (mailer) Name() string               { return "mailer" }
func (mailer) Stop(context.Context) error { return nil }

func (mailer) Start(_ context.Context, host plugin.Host) error {
	if err := grid.Handle(host.Grid(), "lapse", func(context.Context, grid.Event[string, any]) error { return nil }); err != nil {
		return err
	}
	seen := grid.NewMap[string, bool](host.Grid(), "seen")
	return grid.NewQueue[any](host.Grid(), "mail").Handle(func(ctx context.Context, job grid.Job[any]) error {
		address, _ := job.Value.(string)
		if address == bouncing {
			return errors.New("the mailbox is full")
		}
		grid.Stage(ctx, "render")()
		defer grid.Stage(ctx, "send")()
		time.Sleep(20 * time.Millisecond)
		if err := seen.Put(ctx, address, true, grid.IfAbsent()); err == nil {
			return grid.GiveUp(errors.New("no mailbox " + address))
		} else if !errors.Is(err, grid.ErrCondition) {
			return err
		}
		return nil
	})
}

// rigid is an acquirer that approves each payment and declines each reversal.
type rigid struct{ acquirer.Adapter }

func (rigid) Run(context.Context)                            {}
func (rigid) Ready(context.Context) error                    { return nil }
func (rigid) Prepare(acquirer.Authorization) (string, error) { return "", nil }

func (rigid) Authorize(context.Context, acquirer.Authorization) (acquirer.Answer, error) {
	return acquirer.Answer{Outcome: acquirer.Approved, Code: "00"}, nil
}

func (rigid) Reverse(context.Context, acquirer.Reversal) (acquirer.Answer, error) {
	return acquirer.Answer{Outcome: acquirer.Declined, Code: "05"}, nil
}

type site struct {
	*gridtest.Cluster
	t *testing.T
}

func start(t *testing.T) site {
	protocol := cardpay.WithProtocol("rigid", func(acquirer.Environment) (acquirer.Adapter, error) { return rigid{}, nil })
	return site{t: t, Cluster: gridtest.Start(t, gridtest.Options{
		Config: definitions, Plugins: func() []plugin.Plugin { return []plugin.Plugin{cardpay.New(protocol), mailer{}} },
	})}
}

// call sends "METHOD /path" to a node, and fails the test on another status.
func (s site) call(node int, token, line, body string, status int) (string, http.Header) {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.Node(node).URL()+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		s.t.Fatalf("%s: got %d %.500s, %v; want %d", line, response.StatusCode, answer, err, status)
	}
	return string(answer), response.Header
}

// do calls the second node as an admin. The browser uses the first.
func (s site) do(line, body string, status int) string {
	s.t.Helper()
	answer, _ := s.call(1, adminToken, line, body, status)
	return answer
}
