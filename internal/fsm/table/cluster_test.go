package table_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/predicatetest"
)

func TestIndexedAndUnindexedMapsAgreeUnderWritesExpiryAndRestarts(t *testing.T) {
	t.Parallel()
	c := gridtest.Start(t, gridtest.Options{Configure: func(c *config.Config) {
		c.Maps = map[string]config.Map{"indexed": {Indexes: predicatetest.Indexes()}}
	}})
	ctx, random, served := t.Context(), rand.New(rand.NewPCG(5, 6)), 0
	lastRound := map[string]int{} // in which each entry lives
	for round := range 24 {
		if round == 12 {
			c.Restart(c.Nodes()...)
		}
		g := c.Node(round % 3).Grid()
		indexed, plain := grid.NewMap[string, []byte](g, "indexed"), grid.NewMap[string, []byte](c.Node((round+1)%3).Grid(), "plain")
		for range 3 {
			values, rounds := map[string][]byte{}, 1+random.IntN(8)
			for range 20 {
				key := fmt.Sprint("k", random.IntN(300))
				values[key], lastRound[key] = predicatetest.Value(random), round+rounds-1
			}
			for _, m := range []*grid.Map[string, []byte]{indexed, plain} {
				must.OK(t, m.PutMany(ctx, values, grid.TTL(time.Duration(rounds)*time.Hour)))
			}
		}
		doomed := grid.Where("amount = ?", random.IntN(8))
		for _, key := range must.Get(plain.Keys(ctx, doomed)) {
			delete(lastRound, key)
		}
		must.Get(indexed.RemoveWhere(ctx, doomed))
		must.Get(plain.RemoveWhere(ctx, doomed))

		c.Advance(time.Hour)
		maps.DeleteFunc(lastRound, func(_ string, last int) bool { return last == round })
		gridtest.Eventually(t, "the expiries", func() bool {
			return must.Get(indexed.Count(ctx)) == len(lastRound) && must.Get(plain.Count(ctx)) == len(lastRound)
		})
		for range 15 {
			text := predicatetest.Predicate(random, random.IntN(3))
			p, by := grid.Where(text), []string{"merchant"}
			got, want := must.Get(indexed.Keys(ctx, p)), must.Get(plain.Keys(ctx, p))
			if count := must.Get(indexed.Count(ctx, p)); !slices.Equal(got, want) || count != len(want) {
				t.Fatalf("round %d: %s counted %d and found %v, not %v", round, text, count, got, want)
			}
			if got, want := must.Get(indexed.Aggregate(ctx, p, by, grid.Max("amount"))), must.Get(plain.Aggregate(ctx, p, by, grid.Max("amount"))); !reflect.DeepEqual(got, want) {
				t.Fatalf("round %d: %s aggregated to %v, not %v", round, text, got, want)
			}
			if must.Get(indexed.Explain(ctx, p)).Index != "" {
				served++
			}
		}
	}
	if served < 180 {
		t.Errorf("only %d of 360 queries used an index", served)
	}
}
