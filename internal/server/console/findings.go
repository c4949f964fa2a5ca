package console

import (
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Finding is something that an operator should know. With none, no money is at risk.
type Finding struct {
	Level        string `json:"level"`
	Text         string `json:"text"`
	Advice       string `json:"advice,omitempty"`
	Subscription string `json:"lane,omitempty"`
	Link         string `json:"href,omitempty"`
}

// The levels.
const (
	danger  = "danger"
	unknown = "unknown"
	warning = "warning"
)

var (
	worstFirst = []string{danger, unknown, warning}
	levels     = map[api.Stake]string{api.MoneyAtRisk: danger, api.MoneyUnknown: unknown, "": warning}
)

// examine words the doctor's findings for the banner, the worst first, and checks nothing itself.
// whole says that no part of the status is missing.
func examine(status *Status, diagnosis api.Diagnosis, whole bool) []Finding {
	found := []Finding{}
	for _, f := range diagnosis.Findings {
		finding := Finding{Level: levels[f.Money], Text: f.Detail, Advice: f.Advice, Subscription: f.Subscription}
		i := slices.IndexFunc(status.Subscriptions, func(s Subscription) bool { return s.Subscription == f.Subscription })
		switch {
		case f.Level == api.Fine, f.OfMarks:
			continue
		case f.Check == "money": // the doctor has asked as this caller
			finding = linkToWork(finding)
		case i >= 0 && f.Check != "handlers":
			finding.Text = status.Subscriptions[i].kind() + " " + f.Detail + "."
		case i >= 0, !status.Caller.Limited:
		case f.Subscription == "" && f.Money != "":
			// It holds up this token's listeners too, but names nodes and shards.
			finding = Finding{Level: finding.Level, Text: "The cluster has a fault that may hold up expiry.", Advice: "a token that reaches the whole cluster shows which"}
		default:
			continue
		}
		if !slices.Contains(found, finding) {
			found = append(found, finding)
		}
	}
	if status.Cluster != nil && status.Cluster.Standby != nil {
		found = append(found, Finding{Level: warning, Text: "This cluster is a standby: it serves reads, and sends nothing until paygrid cluster promote."})
	}
	if !whole {
		found = append(found, Finding{Level: unknown, Text: "Backlogs and dead letters are not known, since not every shard answers."})
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return slices.Index(worstFirst, a.Level) - slices.Index(worstFirst, b.Level) })
	return found
}

// linkToWork puts a link in place of the advice to open the work list. What is at risk may lie behind many older marks there.
func linkToWork(f Finding) Finding {
	f.Text = strings.ToUpper(f.Text[:1]) + f.Text[1:] + "."
	if f.Level != unknown {
		f.Link, f.Advice = "#work", ""
	}
	if f.Level == danger {
		f.Link += "?at_risk=true"
	}
	return f
}

func (s *Subscription) kind() string {
	switch {
	case s.OnExpiry:
		return "Expiry listener"
	case s.Map == "":
		return "Queue"
	}
	return "Listener"
}
