package faults

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

var longAgo = time.Now().Add(-time.Hour)

func at(second int) time.Time { return longAgo.Add(time.Duration(second) * time.Second) }

// finds fails unless there is one violation and it has want in it, or none for "".
func finds(t *testing.T, f Finding, want string) {
	t.Helper()
	if want == "" && len(f.Violations) > 0 || want != "" && (len(f.Violations) != 1 || !strings.Contains(f.Violations[0], want)) {
		t.Errorf("got %q, want %q", f.Violations, want)
	}
}

func TestASeedFixesTheSchedule(t *testing.T) {
	first, err := schedule(7, 200, nil)
	again, _ := schedule(7, 200, nil)
	other, _ := schedule(8, 200, nil)
	if err != nil || !reflect.DeepEqual(first, again) || reflect.DeepEqual(first, other) {
		t.Fatalf("the schedule does not follow its seed: %v", err)
	}
	faults := slices.Concat(first...)
	for _, kind := range Kinds() {
		if len(faults) != 200 || !slices.ContainsFunc(faults[:23], func(f fault) bool { return f.kind == kind }) {
			t.Errorf("%d faults, or no %s among the first 23", len(faults), kind)
		}
	}
	if _, err := schedule(7, 1, []string{"flood"}); err == nil {
		t.Error("an unknown kind was taken")
	}
}

func TestSixteenSeedsInARowChooseEverySetup(t *testing.T) {
	chosen := map[Setup]bool{}
	for seed := range uint64(16) {
		chosen[SetupOf(12345+seed)] = true
	}
	if len(chosen) != 16 {
		t.Errorf("they chose only %v", chosen)
	}
}

func TestKeyHistoriesAreJudged(t *testing.T) {
	put := operation{Kind: "put", Value: 1, Called: at(0), Returned: at(1)}
	unknown := operation{Kind: "put", Value: 2, Unknown: true, Called: at(2), Returned: at(3)}
	get := func(value, second int) operation {
		return operation{Kind: "get", Value: value, Called: at(second), Returned: at(second + 1)}
	}
	swap := func(value int) operation {
		return operation{Kind: "swap", Old: 1, Value: value, Done: true, Called: at(2), Returned: at(3)}
	}
	remove := operation{Kind: "remove", Done: true, Called: at(2), Returned: at(3)}
	add := func(value int) operation {
		return operation{Kind: "add", Value: value, Done: true, Called: at(0), Returned: at(1)}
	}
	election := []operation{put, unknown}
	for i := range 60 {
		election = append(election, operation{Kind: "get", Value: 1 + i%2, Called: at(4 + i), Returned: at(100 + i)})
	}
	for name, c := range map[string]struct {
		history []operation
		want    porcupine.CheckResult
	}{
		"an unknown write that never lands": {[]operation{put, unknown, get(1, 4)}, porcupine.Ok},
		"an unknown write that lands late":  {[]operation{put, unknown, get(1, 4), get(2, 6)}, porcupine.Ok},
		"an unknown write that is undone":   {[]operation{put, unknown, get(2, 4), get(1, 6)}, porcupine.Illegal},
		"reads that wait for a leader":      {election, porcupine.Ok},
		"a stale read after those":          {slices.Concat(election, []operation{get(1, 200)}), porcupine.Illegal},
		"a stale read":                      {[]operation{put, get(0, 2)}, porcupine.Illegal},
		"a refused write that is read":      {[]operation{put, get(9, 2)}, porcupine.Illegal},
		"two winners of a swap":             {[]operation{put, swap(2), swap(3)}, porcupine.Illegal},
		"an add that is read":               {[]operation{add(2), get(2, 4)}, porcupine.Ok},
		"two winners of an add":             {[]operation{add(2), add(3)}, porcupine.Illegal},
		"two winners of a remove":           {[]operation{put, remove, remove}, porcupine.Illegal},
	} {
		if got, _ := linearize(c.history); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestExpiriesAreJudged(t *testing.T) {
	entries := []entry{{Key: 1, Earliest: at(5), Removed: true}, {Key: 2, Earliest: at(5)}}
	event := func(key int, id string, second int, handled bool) delivery {
		return delivery{ID: id, Type: "expired", Key: fmt.Sprint(key), Value: key, Arrived: at(second), Handled: handled}
	}
	for want, deliveries := range map[string][]delivery{
		"":              {event(2, "a", 5, false), event(2, "a", 6, true), event(2, "a", 7, true)},
		"fired too":     {event(2, "a", 5, true), event(1, "b", 5, false)},
		"never handled": {event(2, "a", 5, false)},
		"1s early":      {event(2, "a", 4, true)},
		"as event b":    {event(2, "a", 5, true), event(2, "b", 6, true)},
	} {
		finds(t, judgeExpiries(entries, deliveries), want)
	}
}

func TestTasksAreJudged(t *testing.T) {
	added := []task{{"k", "a", 1}, {"k", "b", 2}}
	run := func(value int, id string, second int, handled bool) delivery {
		return delivery{ID: id, Type: "task", Key: "k", Value: value, Arrived: at(second), Ended: at(second + 1), Handled: handled}
	}
	for want, deliveries := range map[string][]delivery{
		"":              {run(1, "a", 0, true), run(2, "b", 2, true), run(1, "a", 4, true)},
		"never handled": {run(1, "a", 0, true)},
		"began before":  {run(1, "a", 0, false), run(2, "b", 2, true), run(1, "a", 4, true)},
		"ran as c":      {run(1, "a", 0, true), run(2, "b", 2, true), run(2, "c", 4, true)},
	} {
		finds(t, judgeTasks(added, deliveries), want)
	}
}

func TestIncrementsAreJudged(t *testing.T) {
	for want, call := range map[string]increment{
		"":                     {Unknown: true, FinalSum: 1},
		"took effect 2 times":  {Unknown: true, FinalSum: 2},
		"answered 1, and left": {Answer: 1},
		"answered 0, and left": {FinalSum: 1},
	} {
		finds(t, judgeIncrements([]increment{{Answer: 1, FinalSum: 1}, call}), want)
	}
}

func TestAdmissionsAreJudged(t *testing.T) {
	try := func(outcome string, second int) admission {
		return admission{Outcome: outcome, Asked: at(second), Answered: at(second + 1)}
	}
	holder, gone := try("admitted", 0), try("admitted", 0)
	gone.Leaving, gone.Left = at(2), at(3)
	finds(t, judgeAdmissions([]admission{holder, holder, gone, try("admitted", 4), try("refused", 6)}), "")
	finds(t, judgeAdmissions([]admission{holder, holder, try("unknown", 0), try("refused", 4)}), "")
	finds(t, judgeAdmissions([]admission{holder, holder, holder, try("admitted", 4)}), "held 4 places of 3")
	finds(t, judgeAdmissions([]admission{holder, holder, gone, try("refused", 4)}), "at most 2 places of 3")
}

func TestRefundsAreJudged(t *testing.T) {
	for _, c := range []struct {
		code   int
		status string // in the grid
		paid   []int64
		want   string
	}{
		{http.StatusAccepted, "refunded", []int64{100}, ""},
		{http.StatusConflict, "", nil, ""},
		{http.StatusAccepted, "refunded", []int64{100, 100}, "paid 2 times"},
		{http.StatusAccepted, "refunded", nil, "never paid"},
		{http.StatusConflict, "", []int64{100}, "refused, and paid"},
		{http.StatusAccepted, "refunding", []int64{100}, "another status"},
		{http.StatusAccepted, "refunded", []int64{100, 7}, "nobody asked for"},
	} {
		s := sale{Amount: 1000, Action: "confirm", Acted: reply{Code: http.StatusOK}, Final: reply{Status: "confirmed"}}
		s.Refunds, s.Books.Refunds = []refund{{Amount: 100, Asked: reply{Code: c.code}}}, []booked{{100, c.status}}
		entry := localcluster.LedgerEntry{Amount: 1000, Status: "approved"}
		for _, amount := range c.paid {
			entry.Refunds = append(entry.Refunds, localcluster.LedgerMovement{Amount: amount})
		}
		finds(t, judgeSales([]sale{s}, []localcluster.LedgerEntry{entry}), c.want)
	}
}

func TestSalesAreJudged(t *testing.T) {
	type ledgerEntry = localcluster.LedgerEntry
	sold := func(amount int64, action string, code int, final string) sale {
		return sale{Amount: amount, Authorized: reply{Status: "authorized"}, Action: action, Acted: reply{Code: code}, Final: reply{Status: final}}
	}
	good, charged := sold(1, "confirm", http.StatusOK, "confirmed"), ledgerEntry{Amount: 1, Status: "approved", Requests: 1}
	for _, c := range []struct {
		sale  sale
		entry ledgerEntry
		want  string
	}{
		{sold(2, "confirm", http.StatusConflict, "reversed"), ledgerEntry{Amount: 2, Status: "reversed", Time: at(0), ReversedAt: at(3)}, ""},
		{sold(2, "confirm", http.StatusOK, "confirmed"), ledgerEntry{Amount: 2, Status: "reversed"}, "is not charged"},
		{sold(2, "none", 0, "reversed"), ledgerEntry{Amount: 2, Status: "approved"}, "never reversed"},
		{sold(2, "confirm", http.StatusOK, "confirmed"), ledgerEntry{Amount: 2, Status: "approved", Requests: 2}, "twice"},
		{sold(2, "confirm", http.StatusOK, ""), ledgerEntry{Amount: 2, Status: "approved"}, "forgotten"},
		{sold(2, "none", 0, "reversed"), ledgerEntry{Amount: 2, Status: "reversed", Time: at(0), ReversedAt: at(2)}, "early"},
		{sale{Amount: 2, Final: reply{Status: "reversed"}}, ledgerEntry{Amount: 3, Status: "approved"}, "nobody asked for"},
	} {
		finds(t, judgeSales([]sale{good, c.sale}, []ledgerEntry{charged, c.entry}), c.want)
	}
}
