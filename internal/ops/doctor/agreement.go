package doctor

import (
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/settings"
)

// releases finds an upgrade that is not finished.
func (e *exam) releases() {
	newest := e.status.Format
	for _, n := range e.nodes {
		newest = max(newest, n.Format)
	}
	for _, n := range e.nodes {
		if n.Format < newest {
			e.note(api.Warning, "upgrade it; if it is gone for good: paygrid node remove "+n.Name,
				"%s holds the cluster at format %d, and others read %d", n.Name, e.status.Format, newest)
		}
	}
}

func (e *exam) drift() {
	for _, n := range e.nodes {
		if n.Drift != nil {
			e.note(api.Warning, "make the files and their variables agree, and run paygrid config reload",
				"%s differs from other nodes in %s", n.Name, settings.Brief(n.Drift))
		}
	}
}

// replicas blames the one replica that differs from more of the others than any other does.
func (e *exam) replicas() {
	for _, shard := range e.status.Shards {
		var worst []string
		most := 0.0
		for n := range e.answering() {
			if differs := n.Gauges[replicaDiffers][strconv.Itoa(shard.ID)]; differs > most {
				worst, most = []string{n.Name}, differs
			} else if differs == most && differs > 0 {
				worst = append(worst, n.Name)
			}
		}
		const report = "keep a copy of the data folders, and report it"
		if len(worst) == 1 && most > 1 {
			e.note(api.Problem, "stop "+worst[0]+", "+report+"; then start "+worst[0]+" with an empty folder and --join",
				"the replica of shard %d on %s differs from the others", shard.ID, worst[0])
		} else if worst != nil {
			e.note(api.Problem, "take a backup, "+report,
				"the replicas of shard %d differ, as seen by %s, and there is no majority to tell which is right", shard.ID, strings.Join(worst, " and "))
		}
	}
}
