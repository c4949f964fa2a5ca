// Package fleet owns the nodes' configurations as a whole: a reload of all of them, and the drift between them.
package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

const (
	methodCheck mux.Method = 208 + iota
	methodReload
	methodDigests
)

// ReloadWithin is how long one node gets for each half of a reload.
const ReloadWithin = 25 * time.Second

// A Reloader reloads the whole cluster from one node.
type Reloader struct{ cluster *cluster.Cluster }

// An answer is one node's. Busy says that its file is not to blame for the error.
type answer struct {
	api.Reloaded
	Busy bool `json:"busy,omitempty"`
}

// NewReloader returns a reloader that also answers the other nodes', with own. That reads this node's file and
// checks it, and with apply puts it to work.
func NewReloader(c *cluster.Cluster, own func(ctx context.Context, by api.Requester, apply bool) (api.Reloaded, error)) *Reloader {
	for _, method := range []mux.Method{methodCheck, methodReload} {
		c.Mux().Handle(method, func(_ context.Context, _ string, request []byte) ([]byte, error) {
			var by api.Requester
			if err := json.Unmarshal(request, &by); err != nil {
				return nil, err
			}
			// A reload that has begun must not stop halfway because it renews the connection that asked for it.
			outcome, err := own(context.Background(), by, method == methodReload)
			if err != nil {
				outcome.Error = err.Error()
			}
			return json.Marshal(answer{outcome, errors.Is(err, ErrBusy)})
		})
	}
	return &Reloader{c}
}

// ErrBusy is the answer of a node that is starting or stopping.
var ErrBusy = errors.New("it is starting or stopping")

// Reload has every node check its file, and only then apply it. A node that cannot be asked holds no other
// back, since a token may have to go just then.
func (r *Reloader) Reload(ctx context.Context, by api.Requester) ([]api.Reloaded, error) {
	request, _ := json.Marshal(by) // plain data always encodes
	members := r.cluster.Members()
	slices.SortFunc(members, func(a, b cluster.Member) int { return strings.Compare(a.Name, b.Name) })
	answers := make([]answer, len(members))
	r.ask(ctx, methodCheck, request, members, answers)
	var faults []string
	for _, a := range answers {
		if a.Error != "" && !a.Busy {
			faults = append(faults, a.Node+": "+a.Error)
		}
	}
	if faults != nil {
		return nil, api.ErrInvalid.With("no node was changed: %s", strings.Join(faults, "; "))
	}
	r.ask(context.WithoutCancel(ctx), methodReload, request, members, answers)
	outcomes := make([]api.Reloaded, len(answers))
	for i, a := range answers {
		outcomes[i] = a.Reloaded
	}
	return outcomes, nil
}

// ask calls the members that have not failed yet.
func (r *Reloader) ask(ctx context.Context, method mux.Method, request []byte, members []cluster.Member, answers []answer) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for i, member := range members {
		if answers[i].Error != "" {
			continue
		}
		calls.Go(func() {
			within := ReloadWithin + time.Second
			if member.State == "dead" {
				within = time.Second
			}
			ctx, cancel := context.WithTimeout(ctx, within)
			defer cancel()
			reply, err := r.cluster.Mux().Call(ctx, member.ID, method, request)
			if err == nil {
				err = json.Unmarshal(reply, &answers[i])
			}
			if err != nil && member.Version == "" {
				answers[i].Busy, answers[i].Error = true, "the first release does not reload: restart it"
			} else if err != nil {
				answers[i].Busy, answers[i].Error = true, fmt.Sprintf("it did not answer, and reads its file when it starts (%v)", err)
			}
			answers[i].Node = member.Name
		})
	}
}
