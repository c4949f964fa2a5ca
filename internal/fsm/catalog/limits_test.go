package catalog

import (
	"strings"
	"testing"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func TestSumsAndLimitsPerTagAreRefusedByNameBeforeFormat2(t *testing.T) {
	for text, want := range map[string]string{
		"maps: {m: {limits: [{max: 1}, {sum: n, max: 1}]}}": "sum in limit total-n of map m needs cluster format 2",
		"maps: {m*: {limits: [{per_tag: true, max: 1}]}}":   "per_tag in limit tag of maps m* needs cluster format 2",
	} {
		early := apply(t, New(1), text)
		c := New(1)
		c.Format = format.V2
		expect(t, apply(t, c, text), nil)
		_, lowered := Reformat(c.Encode(), format.V1)
		for _, err := range []error{early, lowered} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s gave %v", text, err)
			}
		}
	}
}

func TestALimitPerTagLeavesItsMapSpread(t *testing.T) {
	c := New(1)
	c.Format = format.V2
	expect(t, apply(t, c, "maps: {m: {limits: [{per_tag: true, max: 1}]}}"), nil)
	expect(t, apply(t, c, "maps: {m: {limits: [{per_tag: true, max: 1}, {max: 5}]}}"), api.ErrConflict)
}

func TestALiveMaximumDoesNotPassToASumOfAnotherField(t *testing.T) {
	c := New(1)
	c.Format = format.V2
	for i, field := range []string{"yen", "yen", "cents"} {
		expect(t, apply(t, c, "maps: {m: {limits: [{name: l, sum: "+field+", max: 1}]}}"), nil)
		if got := c.Maps["m"].Limits[0].Max; got != []int{1, 9, 1}[i] {
			t.Fatalf("definition %d has the maximum %d", i, got)
		}
		expect(t, c.SetLimit("m", "l", "", 9), nil)
	}
}
