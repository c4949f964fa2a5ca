package outbox

import (
	"context"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// An Observer hears each change of the waiting items, in log order. It is called while a batch is
// applied, so it must not block.
type Observer interface {
	// Defined gives the subscriptions anew. The items of a subscription that is no longer there are gone.
	Defined(subscriptions map[string]catalog.Subscription)
	// Changed gives an item as it was and as it is. old is nil for a new item, and next is nil for
	// one that is done or dead.
	Changed(subscription string, old, next *Item)
}

// A Log is a shard, as its dispatcher sees it for one term of leadership.
type Log interface {
	// Ack commits acks. When it returns nil, the Observer has heard their effects. It fails
	// only once this term has ended.
	Ack(ctx context.Context, acks []command.Ack) (command.Result, error)
	// Now returns shard time, which Item.Due is measured in. It is called under locks that the
	// Observer takes, so it must not wait for a batch to be applied.
	Now() int64
	// Slots returns the shard's slots, or nil if it has those of the bootstrap. A split ends the Dispatcher.
	Slots() *command.SlotSet
}

// A Dispatcher delivers one shard's items for one term of leadership.
type Dispatcher interface {
	Observer
	// Pause returns once no handler runs and all acks are committed, or ctx has ended. From then
	// until Resume, nothing starts. While it waits for a slow subscription, the others go on.
	Pause(ctx context.Context) error
	Resume()
	// Stop ends the contexts of running handlers, and does not wait for them.
	Stop()
}

// Lead starts a Dispatcher with a copy of the shard's outbox; every later change is observed. It is
// called between two batches, so it leaves long work to a goroutine.
type Lead func(shard int, log Log, items *Outbox) Dispatcher
