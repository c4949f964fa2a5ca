package doctor

import (
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// A plugin tells of a fault that should not take its node out of service with a gauge named
// paygrid_*_failing_seconds: for how long something has been failing, or 0.
const (
	failingSuffix = "_failing_seconds"
	pluginStuck   = time.Minute
)

// A failure is one series of such a gauge.
type failure struct {
	Series, Help string
	Seconds      float64
}

func failures(family *dto.MetricFamily) (all []failure) {
	name, ours := strings.CutPrefix(family.GetName(), "paygrid_")
	name, failing := strings.CutSuffix(name, failingSuffix)
	if !ours || !failing {
		return nil
	}
	for _, series := range family.GetMetric() {
		words := []string{name}
		for _, label := range series.GetLabel() {
			words = append(words, label.GetName()+"="+label.GetValue())
		}
		all = append(all, failure{strings.Join(words, " "), family.GetHelp(), series.GetGauge().GetValue()})
	}
	return all
}

func (e *exam) plugins() {
	for n := range e.answering() {
		for _, f := range n.Failures {
			if age := seconds(f.Seconds); age > pluginStuck {
				e.note(api.Problem, "that node's log has the cause. The figure is: "+f.Help, "%s has been failing on %s for %v", f.Series, n.Name, age)
				e.findings[len(e.findings)-1].OfMarks = f.ofMarks()
			}
		}
	}
}
