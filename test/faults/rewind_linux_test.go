package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A rewind is card traffic through a cluster that is lost, and comes back as it was a while before.
type rewind struct {
	*testing.T
	cards
	stage   *stage
	options localcluster.Options
}

// TestFaultsThatRewindTheCluster has every caller repeat all of its requests afterwards.
func TestFaultsThatRewindTheCluster(t *testing.T) {
	if *faultCount == 0 || *kindList != "" {
		t.Skip("run by make faults, unless KINDS is set")
	}
	paygrid := binary(t)
	t.Run("restore", func(t *testing.T) {
		r, file := newRewind(t, paygrid), filepath.Join(t.TempDir(), "grid.backup")
		r.trade(func() { r.operate("backup", file) })
		r.startCluster()
		r.operate("restore", file)
		r.resumeAndJudge()
	})
	t.Run("recover", func(t *testing.T) {
		r := newRewind(t, paygrid)
		survivor := r.stage.cluster.Nodes[0]
		r.trade(survivor.Kill) // which leaves it with an old state
		r.run("recover", "--config", r.stage.cluster.ConfigFile(), "--data-dir", survivor.DataDir, "--name", survivor.Name, "--survivors", survivor.Name, "--yes")
		must.OK(t, survivor.Start())
		must.OK(t, survivor.WaitReady(r.patiently()))
		r.stage.serving.Store(&[]*member{{Node: survivor}})
		r.resumeAndJudge()
	})
}

func newRewind(t *testing.T, paygrid string) *rewind {
	r := &rewind{T: t, stage: &stage{web: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}}}
	t.Cleanup(r.stage.web.CloseIdleConnections)
	section, stop, err := r.startHost(r.patiently(), Options{Binary: paygrid, Dir: t.TempDir()})
	must.OK(t, err)
	t.Cleanup(stop)
	r.options = localcluster.Options{Binary: paygrid, Config: "plugins:\n" + section + "    card_key: MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=\n"}
	r.startCluster()
	return r
}

func (r *rewind) patiently() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	r.Cleanup(cancel)
	return ctx
}

func (r *rewind) startCluster() {
	r.options.Dir = r.TempDir()
	cluster, err := localcluster.Start(r.patiently(), r.options)
	must.OK(r.T, err)
	r.Cleanup(cluster.Kill)
	var members []*member
	for _, node := range cluster.Nodes {
		members = append(members, &member{Node: node})
	}
	r.stage.cluster = cluster
	r.stage.serving.Store(&members)
}

func (r *rewind) run(args ...string) {
	if output, err := exec.CommandContext(r.patiently(), r.options.Binary, args...).CombinedOutput(); err != nil {
		r.Fatalf("paygrid %v: %v\n%s", args, err, output)
	}
}

func (r *rewind) operate(args ...string) { r.run(append(args, "--server", r.stage.anyMember().URL)...) }

func (r *rewind) ledger() []localcluster.LedgerEntry {
	ledger, err := r.acquirer.Ledger(r.Context())
	must.OK(r.T, err)
	return ledger
}

// trade keeps a state in the middle of the traffic, and kills the cluster once it has moved well past that.
func (r *rewind) trade(keep func()) {
	calling, hangUp := context.WithCancel(r.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer hangUp()
	defer r.stage.cluster.Kill()
	kept := make(chan struct{})
	callers.Go(func() {
		every(25*time.Millisecond, calling.Done(), func(number int) {
			s := sale{Amount: int64(1000 + number), Action: []string{"confirm", "confirm", "confirm", "none", "cancel"}[number%5]}
			if s.Action == "confirm" {
				s.Refunds = newRefunds(s.Amount)
			}
			r.call(calling, &s, func() {
				wait.For(calling, rand.N(300*time.Millisecond))
				if number < 20 { // so that some refunds are sure to be lost
					select {
					case <-kept:
					case <-calling.Done():
					}
				}
			})
			r.add(s)
		})
	})
	awaitLedger := func(count int) {
		if !await(r.patiently(), func() bool { return len(r.ledger()) >= count }) {
			r.Fatalf("the acquirer never got %d payments", count)
		}
	}
	awaitLedger(60)
	keep()
	close(kept)
	awaitLedger(len(r.ledger()) + 80)
}

// call makes a sale's requests from the first on. An answer that the caller has had stays in its records.
func (r *rewind) call(ctx context.Context, s *sale, beforeRefunds func()) {
	order, err := r.stage.insistHTTP(ctx, s.order(), func(a reply) bool {
		return a.Status != "" && a.Status != "authorizing" || a.Code == http.StatusConflict && s.Lost
	})
	if order.Status == "authorized" {
		s.Authorized = order
	}
	if err != nil || s.Action == "none" || order.Status != "authorized" && order.Status != "confirmed" {
		return
	}
	if !s.confirmed() {
		wait.For(ctx, rand.N(200*time.Millisecond))
		s.Acted, _ = r.stage.insistHTTP(ctx, request{method: http.MethodPost, path: s.path() + "/" + s.Action}, answered) // the judge names what is missing
	}
	if s.confirmed() {
		beforeRefunds()
		_ = s.refund(ctx, r.stage)
	}
}

func (r *rewind) eachSale(visit func(ctx context.Context, s *sale)) {
	ctx := r.patiently()
	var visits sync.WaitGroup
	for i := range r.All {
		visits.Go(func() { visit(ctx, &r.All[i]) })
	}
	visits.Wait()
}

func (r *rewind) replay(ctx context.Context, s *sale, what, body string) reply {
	answer, err := r.stage.insistHTTP(ctx, request{method: http.MethodPost, path: s.path() + "/replay-" + what, body: body, answer: &s.Books}, answered)
	if err != nil || answer.Code != http.StatusOK && answer.Code != http.StatusNotFound {
		r.Errorf("replay-%s of order-%d: %+v, %v", what, s.Amount, answer, err)
	}
	return answer
}

// resumeAndJudge does what the manual tells an operator to, and lets the callers in before the
// refunds have been seen to.
func (r *rewind) resumeAndJudge() {
	r.eachSale(func(ctx context.Context, s *sale) {
		if s.confirmed() {
			s.Lost = r.replay(ctx, s, "confirm", "").Code == http.StatusNotFound
		} else {
			r.replay(ctx, s, "id", "")
			s.Lost = s.Books.Attention == paymentLost
		}
	})
	r.operate("hold", "resume")
	repeat := func(ctx context.Context, s *sale) { r.call(ctx, s, func() {}) }
	r.eachSale(repeat)

	must.OK(r.T, r.collect(r.patiently(), r.stage))
	lost := map[string]int{}
	for _, entry := range r.Ledger {
		s := &r.All[slices.IndexFunc(r.All, func(s sale) bool { return s.Amount == entry.Amount })]
		if s.Lost {
			lost["payments"]++
			continue
		}
		for _, paid := range entry.Refunds {
			if !slices.Contains(s.Books.Refunds, booked{paid.Amount, "refunded"}) {
				lost["refunds"]++
				r.replay(r.Context(), s, "refund", fmt.Sprintf(`{"id":%q,"amount":%d,"reference":%q}`, refundID(paid.Amount), paid.Amount, paid.Reference))
			}
		}
	}
	r.operate("payment", "settle", "--restore")
	r.eachSale(repeat)

	finding := r.check(r.patiently(), r.stage)
	r.Logf("%s; lost: %s", finding.Summary, tally(lost))
	if len(lost) < 2 {
		r.Error(showsNothing + "no payment or no refund was lost")
	}
	for _, violation := range append(finding.Violations, r.stage.surprises...) {
		r.Error(violation)
	}
}
