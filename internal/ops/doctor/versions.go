package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// upgrades finds the plugins that the members do not all have in one version.
func (e *exam) upgrades() {
	newest := map[string]int{}
	for _, n := range e.nodes {
		for name, version := range n.Plugins {
			newest[name] = max(newest[name], version)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(newest)) {
		var behind []string
		for _, n := range e.nodes {
			switch version, has := n.Plugins[name]; {
			case !has && n.Format >= format.V2: // the first release does not say, and is a finding of its own
				behind = append(behind, n.Name+" lacks it")
			case has && version < newest[name]:
				behind = append(behind, fmt.Sprintf("%s has %d", n.Name, version))
			}
		}
		if behind != nil {
			e.note(api.Warning, "run one version on every node; if one is gone for good: paygrid node remove NODE",
				"the upgrade of plugin %s to version %d is not finished: %s", name, newest[name], strings.Join(behind, ", "))
		}
	}
}

// handlers finds the listeners and queues that no node serves.
func (e *exam) handlers() {
	served := map[string]bool{}
	for n := range e.answering() {
		if n.Handlers == nil { // of a release that does not say
			return
		}
		for _, name := range n.Handlers {
			served[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.subscriptions)) {
		s := e.subscriptions[name]
		forWorkers := s.Map == "" && s.Owner == "" && s.Handler == ""
		if s.Webhook != "" || forWorkers || slices.ContainsFunc(s.HandlerNames(), func(name string) bool { return served[name] }) {
			continue
		}
		waiting := 0.0
		for n := range e.answering() {
			waiting += n.Gauges[subscriptionWaiting][name]
		}
		first := len(e.findings)
		if waiting > 0 {
			e.note(api.Problem, e.unservedAdvice(&s), "no node that answers has the handler of %s, for which %.0f are waiting", name, waiting)
		} else if s.Map != "" && s.Handler != "" {
			e.note(api.Warning, e.unservedAdvice(&s), "no node that answers has the handler of %s, whose events will wait", name)
		}
		e.about(name, first)
	}
}

func (e *exam) unservedAdvice(s *catalog.Subscription) string {
	const start = "start a node that has it"
	author, attached := e.maps[s.Map].Attacher(strings.TrimPrefix(s.Name, s.Map+"/"))
	remove := "; or remove the listener: paygrid listener rm " + s.Name + ", with --force to drop what waits"
	if s.OnExpiry(e.maps) { // an empty backlog does not show that it has nothing left to do
		remove = ", with the settings that attached the listener; removing it loses for good what waits and each expiry still to come, " +
			"such as a payment's reversal. Only if nothing waits and paygrid map list shows 0 EXPIRING for " + s.Map + ": paygrid listener rm " + s.Name
	}
	switch {
	case attached && author.Version > 0:
		return fmt.Sprintf("start a node with version %d of plugin %s%s", author.Version, author.Plugin, remove)
	case attached:
		return start + remove
	case s.Owner != "":
		return start + ", from plugin " + s.Owner
	default:
		return start + "; or correct its handler in grid.yaml, then: paygrid config apply"
	}
}
