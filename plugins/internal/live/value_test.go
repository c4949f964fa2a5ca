package live

import (
	"slices"
	"testing"
)

func TestASnapshotRetiresOnlyAfterItsUsersAndThoseOfAllBeforeIt(t *testing.T) {
	var v Value[string]
	var retired []string
	swap := func(next string) {
		old := v.Load()
		v.Swap(&next, func() { retired = append(retired, *old) })
	}
	expect := func(want ...string) {
		t.Helper()
		if !slices.Equal(retired, want) {
			t.Fatalf("%q have retired, want %q", retired, want)
		}
	}
	swap("a")
	first, doneWithA := v.Use()
	swap("b")
	_, doneWithB := v.Use()
	swap("c")
	doneWithB()
	if expect(); *first != "a" || *v.Load() != "c" {
		t.Fatalf("the first user has %s, and a new one gets %s", *first, *v.Load())
	}
	doneWithA()
	expect("a", "b")
	swap("d")
	expect("a", "b", "c")
}
