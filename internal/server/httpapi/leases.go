package httpapi

import (
	"cmp"
	"time"

	"github.com/paygrid/paygrid/internal/base/duration"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

const (
	defaultLease = "30s"
	maxLease     = 24 * time.Hour
	maxClaimWait = time.Minute
)

// Claimed lists the tasks that a worker now holds.
type Claimed struct {
	Tasks []ClaimedTask `json:"tasks"`
}

// A ClaimedTask is a task under a lease.
type ClaimedTask struct {
	ID string `json:"id" doc:"The same on every repeat"`
	Key
	Value
	Priority       string    `json:"priority"`
	Attempt        int       `json:"attempt" doc:"From 1; a lease that ran out does not count"`
	EnqueuedAt     time.Time `json:"enqueued_at"`
	Receipt        string    `json:"receipt" doc:"Names this lease in later calls"`
	LeaseExpiresAt time.Time `json:"lease_expires_at"`
}

// Settled says what became of a worker's receipts.
type Settled struct {
	Settled int      `json:"settled"`
	Lost    []string `json:"lost" doc:"The receipts that are no longer good"`
}

// Leased names the tasks that a worker reports on.
type Leased struct {
	Receipts list[string] `json:"receipts"`
}

type extension struct {
	Leased
	Lease string `json:"lease,omitempty" doc:"From now; 30s by default"`
}

// A Postponement gives leased tasks back.
type Postponement struct {
	Leased
	Delay string `json:"delay,omitempty" doc:"The least time until the next try"`
}

type taskFailure struct {
	Postponement
	Error  string `json:"error,omitempty"`
	GiveUp bool   `json:"give_up,omitempty" doc:"Send the tasks to the dead letters at once"`
}

// A workerReport is the body of a call on leased tasks.
type workerReport interface {
	named() []string
	report() (api.Report, error)
}

func (r *Leased) named() []string { return r.Receipts }

func (*Leased) report() (api.Report, error) { return api.Report{Outcome: api.Acknowledged}, nil }

func (e *extension) report() (api.Report, error) {
	lease, err := parseLease(e.Lease)
	return api.Report{Outcome: api.Extended, After: lease}, err
}

func (p *Postponement) report() (api.Report, error) {
	delay, err := parseDuration("delay", cmp.Or(p.Delay, "0"))
	return api.Report{Outcome: api.Released, After: delay}, err
}

func (f *taskFailure) report() (api.Report, error) {
	if f.GiveUp && f.Delay != "" {
		return api.Report{}, api.ErrInvalid.With("delay: cannot stand beside give_up, after which there is no next try")
	}
	report, err := f.Postponement.report()
	if report.Outcome, report.Error = api.Failed, f.Error; f.GiveUp {
		report.Outcome = api.GivenUp
	}
	return report, err
}

func parseLease(text string) (time.Duration, error) {
	lease, err := duration.Parse(cmp.Or(text, defaultLease))
	if err != nil || lease <= 0 || lease > maxLease {
		return 0, api.ErrInvalid.With("lease: expected a duration above 0 and up to 24h, such as 30s, not %.40q", text)
	}
	return lease, nil
}

func (s *Server) leaseRoutes() []route {
	acking := func(action, summary string, body any, fresh func() workerReport) route {
		return route{
			pattern: "POST " + queuePath + action, summary: summary, role: auth.Write, body: body, answer: Settled{},
			handle: func(c *call) error { return s.ackTasks(c, fresh()) },
		}
	}
	return []route{
		{
			pattern: "POST " + queuePath + "/claim", summary: "Lease tasks of a queue that has no handler", role: auth.Write,
			params: []param{
				{name: "max", about: "1 by default, 1,000 at most"},
				{name: "lease", about: "30s by default, 24h at most"},
				{name: "wait", about: "How long to wait for a task, 1m at most"},
			},
			actsAgain: true, answer: Claimed{}, handle: s.claimTasks,
		},
		acking("/ack", "Finish leased tasks", Leased{}, func() workerReport { return new(Leased) }),
		acking("/extend", "Keep leased tasks for longer", extension{}, func() workerReport { return new(extension) }),
		acking("/release", "Give leased tasks back, counting no attempt", Postponement{}, func() workerReport { return new(Postponement) }),
		acking("/fail", "Count a failed attempt of leased tasks", taskFailure{}, func() workerReport { return new(taskFailure) }),
	}
}

func (s *Server) claimTasks(c *call) error {
	queue, queueErr := c.queue()
	most, mostErr := c.number("max", 1, 1, api.MaxOps)
	lease, leaseErr := parseLease(c.query.Get("lease"))
	wait, waitErr := duration.Parse(cmp.Or(c.query.Get("wait"), "0"))
	if waitErr != nil || wait < 0 || wait > maxClaimWait {
		waitErr = api.ErrInvalid.With("wait: expected a duration from 0 to 1m, such as 20s, not %.40q", c.query.Get("wait"))
	}
	if err := cmp.Or(queueErr, mostErr, leaseErr, waitErr); err != nil {
		return err
	}
	_ = c.control().SetReadDeadline(time.Now().Add(wait + c.timeout)) // its passing would end the request's context
	ctx, cancel := s.untilStopping(c.ctx)
	defer cancel()
	tasks, err := s.options.Leases.Claim(ctx, queue, int(most), lease, wait)
	return c.reply(Claimed{each(tasks, func(t *api.LeasedTask) ClaimedTask {
		return ClaimedTask{t.ID, NewKey(string(t.Key)), NewValue(t.Value), t.Priority, t.Attempt, t.Enqueued, t.Receipt, t.LeaseExpires}
	})}, err)
}

func (s *Server) ackTasks(c *call, body workerReport) error {
	queue, err := c.queue()
	if err := cmp.Or(err, c.readJSON(body)); err != nil {
		return err
	}
	report, err := body.report()
	if err != nil {
		return err
	} else if len(body.named()) == 0 {
		return api.ErrInvalid.With("receipts: none given")
	}
	lost, err := s.options.Leases.Ack(c.ctx, queue, body.named(), report)
	if err == nil && len(lost) == len(body.named()) {
		return api.ErrConflict.With("receipts: none is still good: each task was settled already, or its lease ended and another worker took it")
	}
	return c.reply(Settled{len(body.named()) - len(lost), append([]string{}, lost...)}, err)
}
