package httpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/strictjson"
)

const queuePath = "/v1/queues/{queue}"

// Queues lists queues.
type Queues struct {
	Queues []api.SubscriptionStats `json:"queues"`
}

// QueueStats describes one queue.
type QueueStats struct {
	api.SubscriptionStats
	api.Activity
}

// A Task is a task to add.
type Task struct {
	Key
	Value
	Priority string `json:"priority,omitempty" doc:"high, normal or low"`
	Delay    string `json:"delay,omitempty" doc:"A duration such as 5s"`
}

// Accepted says how many tasks are durable.
type Accepted struct {
	Accepted int    `json:"accepted"`
	ID       string `json:"id,omitempty" doc:"The task's, if there was just one"`
}

func (s *Server) queueRoutes() []route {
	return slices.Concat([]route{
		{pattern: "GET /v1/queues", summary: "List queues with their backlogs", anyScope: true, answer: Queues{}, handle: s.listQueues},
		{pattern: "GET " + queuePath, summary: "Describe a queue's backlog", answer: QueueStats{}, handle: s.describeQueue},
		{
			pattern: "POST " + queuePath + "/tasks", summary: "Add one task, or JSON Lines or an array of them up to the first bad one",
			role: auth.Write, params: []param{idempotencyParam}, streamed: true, body: media{jsonLines, Task{}},
			status: http.StatusAccepted, answer: Accepted{}, handle: addTasks,
		},
	}, s.leaseRoutes(), s.groupRoutes(), s.subscriptionRoutes(queuePath, "queue"))
}

func (c *call) queue() (string, error) {
	name := c.request.PathValue("queue")
	if err := config.CheckName(name); err != nil {
		return "", api.ErrInvalid.With("queue: %v", err)
	}
	return name, nil
}

func (s *Server) listQueues(c *call) error {
	all, err := s.options.Admin.Subscriptions(c.ctx)
	return c.reply(Queues{only(all, func(l *api.SubscriptionStats) bool { return l.Map == "" && c.mayRead(auth.Resource{Queue: l.Name}) })}, err)
}

func (s *Server) describeQueue(c *call) error {
	name, err := c.queue()
	if err != nil {
		return err
	}
	all, err := s.options.Admin.Subscriptions(c.ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(l api.SubscriptionStats) bool { return l.Subscription == name })
	if i < 0 {
		return api.ErrNotFound.With("there is no queue %s; paygrid queue list shows those that exist", name)
	}
	return c.reply(QueueStats{all[i], s.options.Leases.Activity(c.ctx, name)}, nil)
}

func (t *Task) op(queue string) (command.Op, error) {
	key, keyErr := t.Text()
	value, valueErr := t.Bytes()
	delay, delayErr := parseDuration("delay", cmp.Or(t.Delay, "0"))
	op, err := api.TaskOp(queue, key, value, t.Priority, delay)
	return op, cmp.Or(keyErr, valueErr, delayErr, err)
}

// A taskAdder adds lines in batches.
type taskAdder struct {
	call   *call
	items  *items
	queue  string
	ops    []command.Op
	lines  []int // of ops
	size   int   // of ops
	answer Accepted
	err    error // of a batch, after which no more are added
}

func addTasks(c *call) error {
	queue, err := c.queue()
	if err != nil {
		return err
	}
	adder := &taskAdder{call: c, items: newItems(c.request.Body), queue: queue}
	cause := adder.read()
	if adder.flush(); adder.err != nil {
		return adder.err
	} else if cause != nil {
		return adder.failure(adder.items.number, cause, "those before this "+adder.items.unit)
	} else if adder.answer.Accepted == 0 {
		return api.ErrInvalid.With(`body: expected a task, such as {"value":1}, or JSON Lines of them`)
	}
	data, _ := json.Marshal(adder.answer) // a number and text always encode
	c.send(http.StatusAccepted, "application/json", append(data, '\n'))
	return nil
}

// read takes tasks up to the first bad one, whose fault it returns.
func (a *taskAdder) read() error {
	for a.err == nil {
		text, err := a.items.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		var task Task
		if err := strictjson.Decode(text, &task); err != nil {
			return err
		}
		op, err := task.op(a.queue)
		if err != nil {
			return err
		}
		a.ops, a.lines, a.size = append(a.ops, op), append(a.lines, a.items.number), a.size+len(text)
		if len(a.ops) == api.MaxOps || a.size >= importBytes {
			a.flush()
		}
	}
	return nil
}

func (a *taskAdder) flush() {
	ops, lines := a.ops, a.lines
	if a.ops, a.lines, a.size = nil, nil, 0; len(ops) == 0 {
		return
	}
	key := a.call.idempotencyKey()
	if key != "" {
		key += " " + strconv.Itoa(lines[0])
	}
	ids, err := api.EnqueueAll(a.call.ctx, a.call.backend, ops, key)
	var failed []int
	for i, id := range ids {
		if id == 0 {
			failed = append(failed, lines[i])
		} else if a.answer.Accepted++; a.answer.Accepted == 1 {
			a.answer.ID = api.FormatID(id)
		} else {
			a.answer.ID = ""
		}
	}
	if err == nil {
		return
	}
	which := fmt.Sprintf("all up to %s %d but for the %d in failed_lines", a.items.unit, lines[len(lines)-1], len(failed))
	if errors.Is(err, api.ErrUnknown) {
		which += ", some of which may have been added too"
	}
	failure := a.failure(failed[0], err, which)
	failure.FailedLines = failed
	a.err = failure
}

func (a *taskAdder) failure(line int, cause error, which string) *extentError {
	return &extentError{
		fmt.Errorf("%s %d: %w; tasks accepted: %d (%s)", a.items.unit, line, cause, a.answer.Accepted, which),
		Extent{Line: line, Accepted: new(a.answer.Accepted)},
	}
}
