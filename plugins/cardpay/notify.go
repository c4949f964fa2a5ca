package cardpay

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/paygrid/paygrid/grid"
)

// notifyQueue has a group for each merchant. Addresses and secrets stay in each node's settings.
const notifyQueue = "cardpay.notify"

// A notice is an event for a merchant. It is queued with a payment, and read back with its JSON, so
// that a node sends on the fields that only a newer one knows.
type notice[P any] struct {
	ID        string    `json:"id,omitempty"` // the task's, and so not stored
	Type      string    `json:"type"`
	At        time.Time `json:"at"`
	CaptureID string    `json:"capture_id,omitempty"`
	RefundID  string    `json:"refund_id,omitempty"`
	Payment   P         `json:"payment"`
}

// A notifier tells merchants of their payments. Every node has one, since it may change a payment,
// or lead the shard of an event, whose merchant only other nodes have in their settings.
type notifier struct {
	full  sync.Map // the merchants whose last payment on this node found no room
	queue *grid.Queue[notice[payment]]
	peers peerMerchants
}

func (s *service) declareNotify(ctx context.Context, running, next *setup) error {
	if len(next.Notify) == 0 || len(running.Notify) > 0 && running.NotifyDelivery == next.NotifyDelivery {
		return nil
	}
	if err := s.host.DeclareQueue(ctx, notifyQueue, next.NotifyDelivery.definition()); err != nil {
		return fmt.Errorf("notify: %w", err)
	}
	return nil
}

func (n *notifier) tells(merchant string) bool { return (*n.peers.all.Load())[merchant] }

// noticeKey lies on the payment's slot, and orders its events. A payment of another merchant that
// later takes the same ID does not wait behind them.
func noticeKey(id, merchant string) string { return "{" + id + "}" + merchant }

// checkRoom makes the transaction that creates a payment fail while its merchant's backlog is at its
// bound. The bound cannot act where an event is queued, since what was admitted must finish.
func (n *notifier) checkRoom(txn *grid.Txn, id, merchant string) {
	if n.tells(merchant) {
		n.queue.In(txn).CheckRoom(noticeKey(id, merchant))
	}
}

// checkRoomAgain spares a merchant that was full all the work that precedes checkRoom: a flood of its
// payments must use up no trace numbers, and no permits of others.
func (a *attempt) checkRoomAgain(ctx context.Context) error {
	q := a.request
	if _, full := a.notifier.full.Load(q.Merchant); !full {
		return nil
	}
	txn := a.host.Grid().Txn()
	if a.notifier.checkRoom(txn, q.ID, q.Merchant); txn.Len() > 0 {
		if err := txn.Commit(ctx); err != nil {
			return notScreened(err)
		}
	}
	a.notifier.full.Delete(q.Merchant)
	return nil
}

// notify queues the events of an edit in its own transaction, so an event exists exactly when its change does.
func (s *service) notify(txn *grid.Txn, before, after *record) {
	if !s.notifier.tells(after.Merchant) {
		return
	}
	enqueue := func(event notice[payment]) {
		event.Payment = after.view()
		s.notifier.queue.In(txn).Enqueue(grid.Task[notice[payment]]{Key: noticeKey(after.ID, after.Merchant), Value: event})
	}
	for k, f := range ended(before, after) {
		enqueue(notice[payment]{Type: k.name + "." + f.Status, At: s.now(), CaptureID: nameIf(f.ID, k == captures), RefundID: nameIf(f.ID, k == refunds)})
	}
	for _, entered := range after.History[len(before.History):] {
		enqueue(notice[payment]{Type: "payment." + entered.Status, At: entered.At})
	}
}

func (s *service) sendNotice(ctx context.Context, job grid.Job[notice[json.RawMessage]]) error {
	_, merchant, _ := strings.Cut(job.Key, "}")
	endpoint := s.setup().endpoints[merchant]
	if s.host.Standby() {
		return grid.ErrStandby
	} else if endpoint == nil {
		return fmt.Errorf("merchant %s is not under notify on node %s: add it there, or drop its events with paygrid queue drop-group", merchant, s.host.Self().Name)
	}
	job.Value.ID = job.ID
	body, err := json.Marshal(job.Value)
	if err == nil {
		err = s.host.Grid().CallWebhook(ctx, endpoint.Webhook, endpoint.Secret, job.ID, body)
	}
	if err != nil {
		return fmt.Errorf("merchant %s: %w", merchant, err)
	}
	return nil
}
