package listeners

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// readiness is what one node has of a queue's work.
type readiness struct {
	Served      bool // by a handler or a webhook, so there is nothing to claim
	Tasks       [ranks]int
	Running     int
	Concurrency int // 0 if the node does not know the queue
	Rate        float64
}

// Activity sums what the leaders that answer are doing with a queue.
func (e *Engine) Activity(ctx context.Context, queue string) (sum api.Activity) {
	_, ready := e.fetchReadiness(ctx, queue)
	for _, r := range ready {
		sum.Running += r.Running
		sum.Ready.High, sum.Ready.Normal, sum.Ready.Low = sum.Ready.High+r.Tasks[0], sum.Ready.Normal+r.Tasks[1], sum.Ready.Low+r.Tasks[2]
		sum.Concurrency, sum.Rate = max(sum.Concurrency, r.Concurrency), max(sum.Rate, r.Rate)
	}
	return sum
}

// fetchReadiness returns the leaders that answered, in an order that favours none.
func (e *Engine) fetchReadiness(ctx context.Context, queue string) (nodes []string, ready []*readiness) {
	leaders := e.leaders()
	answers := make([]*readiness, len(leaders))
	var calls sync.WaitGroup
	for i, node := range leaders {
		calls.Go(func() { answers[i], _ = callPeer[readiness](ctx, e, node, methodReady, peerTimeout, queue) })
	}
	calls.Wait()
	for _, i := range rand.Perm(len(leaders)) {
		if answers[i] != nil {
			nodes, ready = append(nodes, leaders[i]), append(ready, answers[i])
		}
	}
	return nodes, ready
}

func (e *Engine) answerReady(_ string, queue *string) (*readiness, error) {
	answer := new(readiness)
	if p := e.queuePool(*queue); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		answer.Served, answer.Running = !e.claimable(p.subscription), p.inUse()+p.groups.running
		answer.Concurrency, answer.Rate = p.subscription.Concurrency, p.subscription.Rate
		for _, s := range p.schedules {
			for rank, ready := range s.ready {
				if s.open() {
					answer.Tasks[rank] += ready.Len()
				}
			}
		}
	}
	return answer, nil
}
