package node_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestSumsAreExactAcrossNodesSplitsAndARestore(t *testing.T) {
	t.Parallel()
	const shops, callers = 8, 12
	c := gridtest.Start(t, gridtest.Options{Config: `
cluster: {shards: 1}
maps:
  spent: {ttl: 1h, limits: [{by: shop, sum: amount, max: 100}]}
  spread: {ttl: 1h, limits: [{per_tag: true, sum: amount, max: 100}]}`})
	round := 0
	spend := func(c *gridtest.Cluster, amount, wantEach int) {
		t.Helper()
		round++
		var calls sync.WaitGroup
		var admitted [2 * shops]atomic.Int64
		for i := range len(admitted) * callers {
			name, shop := []string{"spent", "spread"}[i/shops%2], fmt.Sprint("s", i%shops)
			m := grid.NewMap[string, map[string]any](c.Node(i%len(c.Nodes())).Grid(), name)
			calls.Go(func() {
				err := m.Put(t.Context(), fmt.Sprintf("{%s}%d-%d", shop, round, i), map[string]any{"shop": shop, "amount": amount})
				if limit, over := errors.AsType[*grid.LimitError](err); err == nil {
					admitted[i%len(admitted)].Add(1)
				} else if !over || limit.Sum != "amount" || limit.Value != shop {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		for i := range admitted {
			if got := admitted[i].Load(); got != int64(wantEach) {
				t.Fatalf("round %d admitted %d for shop %d, not %d", round, got, i, wantEach)
			}
		}
	}
	spend(c, 30, 3)
	resize(t, c.Node(0), 3)
	awaitShards(t, c.Node(0), 3)
	spend(c, 4, 2)

	request(t, c.Node(1), "PUT /v1/limits/spread/amount-by-tag?value=idle", `{"max":5}`, 204)
	var listed httpapi.Limits
	must.OK(t, json.Unmarshal(request(t, c.Node(2), "GET /v1/limits/spread", "", 200), &listed))
	if l := listed.Limits[0]; len(l.Use) != shops+1 || l.Use[0].Used != 98 || l.Use[shops].Max != 5 || l.Refused != shops*(2*callers-5) {
		t.Errorf("the limit is listed as %+v", l)
	}
	if answer := request(t, c.Node(0), "PUT /v1/maps/spread/entries/idle", `{"amount":6}`, 429); !strings.Contains(string(answer), `"sum":"amount"`) {
		t.Errorf("the refusal is %s", answer)
	}
	request(t, c.Node(0), "PUT /v1/maps/spread/entries/idle", `{"amount":0.5}`, 400)

	restored := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "cluster: {shards: 2}"})
	request(t, restored.Node(0), "POST /v1/cluster/restore", string(request(t, c.Node(0), "POST /v1/cluster/backup", "", 200)), 200)
	spend(restored, 1, 2)

	c.Advance(time.Hour)
	spend(c, 50, 2)
}
