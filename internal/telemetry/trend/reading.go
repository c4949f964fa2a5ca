package trend

import (
	"math"

	model "github.com/prometheus/client_model/go"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// A reading is one node's metrics at one moment. Its counts are since the node started.
type reading struct {
	requests, failures, refusals float64
	latency, lateness            histogram
	backlog, behind              float64
	partial                      bool
	work                         workBySubscription
}

func read(families []*model.MetricFamily) reading {
	r := reading{latency: histogram{}, lateness: histogram{}, work: workBySubscription{}}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			r.take(family.GetName(), series)
		}
	}
	return r
}

func (r *reading) take(name string, series *model.Metric) {
	count := series.GetCounter().GetValue()
	switch name {
	case "paygrid_requests_total":
		r.requests += count
		switch label(series, "outcome") {
		case api.ErrLimit.Code:
			r.refusals += count
		case api.ErrUnavailable.Code, api.ErrUnknown.Code, api.ErrFull.Code, api.ErrInternal.Code:
			r.failures += count
		}
	case "paygrid_request_duration_seconds":
		r.latency.take(series.GetHistogram())
	case "paygrid_expiry_lateness_seconds":
		r.lateness.take(series.GetHistogram())
	case "paygrid_expiry_behind_seconds":
		r.behind = series.GetGauge().GetValue()
	case "paygrid_cluster_leaderless_shards":
		r.partial = series.GetGauge().GetValue() > 0
	case "paygrid_lane_waiting":
		r.backlog += series.GetGauge().GetValue()
	case "paygrid_deliveries_total":
		switch work := r.work.of(label(series, "lane")); label(series, "outcome") {
		case "done":
			work.Done += count
		case "failed", "dead":
			work.Failed += count
		}
	case "paygrid_handler_seconds":
		times := series.GetHistogram()
		r.work.of(label(series, "lane")).Handler = Timing{float64(times.GetSampleCount()), times.GetSampleSum()}
	case "paygrid_handler_stage_seconds":
		times := series.GetSummary()
		r.work.of(label(series, "lane")).Stages[label(series, "stage")] = Timing{float64(times.GetSampleCount()), times.GetSampleSum()}
	}
}

func label(series *model.Metric, name string) string {
	for _, pair := range series.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

// take adds a histogram of seconds, whose buckets count cumulatively.
func (h histogram) take(from *model.Histogram) {
	var bound int64
	var below uint64
	for _, bucket := range from.GetBucket() {
		bound = int64(math.Round(bucket.GetUpperBound() * 1e6))
		h[bound] += int64(bucket.GetCumulativeCount() - below)
		below = bucket.GetCumulativeCount()
	}
	h[bound] += int64(from.GetSampleCount() - below) // what passed every bound shows as the last
}
