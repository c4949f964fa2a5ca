package idempotency_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/node"
	"github.com/paygrid/paygrid/plugin"
)

type Debit struct {
	Amount int `json:"amount"`
}

// Bank stands for a service whose answer to a debit is lost on the way back.
type Bank struct{ debits map[string]idempotency.State }

func (b Bank) Send(_ context.Context, call idempotency.Call[Debit]) (idempotency.Result, error) {
	fmt.Println("the bank debits", call.Input.Amount)
	b.debits[call.ID] = idempotency.Authorized
	return idempotency.Result{}, io.ErrUnexpectedEOF
}

func (b Bank) Ask(_ context.Context, call idempotency.Call[Debit]) (idempotency.Result, bool, error) {
	state, found := b.debits[call.ID]
	return idempotency.Result{State: state}, found, nil
}

func (b Bank) Cancel(_ context.Context, call idempotency.Call[Debit]) error {
	b.debits[call.ID] = idempotency.Cancelled
	return nil
}

// Shop is a plugin with one route.
type Shop struct{ debits *idempotency.Store[Debit] }

func (*Shop) Name() string               { return "shop" }
func (*Shop) Stop(context.Context) error { return nil }

func (s *Shop) Start(ctx context.Context, host plugin.Host) (err error) {
	bank := Bank{map[string]idempotency.State{}}
	if s.debits, err = idempotency.New(ctx, host, idempotency.Options[Debit]{Name: "shop.debits", Downstream: bank}); err != nil {
		return err
	}
	return host.Route(plugin.Route{Pattern: "POST /v1/shop/debits", Handler: s.ServeHTTP})
}

func (s *Shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if call, err := s.debit(r); err != nil {
		plugin.WriteError(w, err)
	} else {
		plugin.WriteJSON(w, http.StatusOK, call.Result)
	}
}

func (s *Shop) debit(r *http.Request) (call idempotency.Call[Debit], err error) {
	key, err := idempotency.Key(r)
	if err != nil {
		return call, err
	}
	var debit Debit
	if err := plugin.ReadJSON(r, &debit); err != nil {
		return call, err
	}
	request := idempotency.Request{Caller: "till 1", Key: key, Content: debit}
	return s.debits.Do(r.Context(), request, func(context.Context, *grid.Txn, string) (Debit, error) { return debit, nil })
}

func Example() {
	ctx, shop := context.Background(), &Shop{}
	c := must(config.Parse("grid.yaml", nil))
	c.Node.DataDir, c.Node.ClusterAddr, c.Node.HTTPAddr = must(os.MkdirTemp("", "paygrid-example")), "127.0.0.1:0", "127.0.0.1:0"
	defer os.RemoveAll(c.Node.DataDir)
	n := must(node.Start(ctx, c, node.Options{Plugins: []plugin.Plugin{shop}, Logger: slog.New(slog.DiscardHandler)}))
	defer n.Stop(ctx) //nolint:errcheck // the example is over

	for _, body := range []string{`{"amount":1200}`, `{"amount":1200}`, `{"amount":1200}`, `{"amount":9999}`} {
		request, answer := httptest.NewRequest(http.MethodPost, "/v1/shop/debits", strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Idempotency-Key", "order-17")
		shop.ServeHTTP(answer, request)
		fmt.Println(answer.Code, http.StatusText(answer.Code))
	}
	// Output:
	// the bank debits 1200
	// 504 Gateway Timeout
	// 200 OK
	// 200 OK
	// 422 Unprocessable Entity
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
