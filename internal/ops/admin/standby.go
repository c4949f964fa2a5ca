package admin

import (
	"context"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// RestoreArchive loads an archive, or begins to follow it.
func (a *Admin) RestoreArchive(ctx context.Context, request api.ArchiveRestore, key []byte) (restored api.Restored, err error) {
	if restored, err = a.backups.RestoreArchive(ctx, request, key, a.unused); err != nil || request.Follow {
		return restored, err
	}
	// Steps store and remove one entry many times, so only the shards can count.
	maps, err := a.Maps(ctx)
	for _, m := range maps {
		restored.Entries += m.Entries
	}
	var subscriptions []api.SubscriptionStats
	if err == nil {
		subscriptions, err = a.Subscriptions(ctx)
	}
	for _, subscription := range subscriptions {
		restored.Waiting, restored.Dead = restored.Waiting+subscription.Pending, restored.Dead+subscription.Dead
	}
	if err != nil {
		return restored, api.ErrUnknown.With("the restore is complete and the cluster is in the hold, but its entries could not be counted: %v", err)
	}
	return restored, nil
}

// RestoreProgress says how much of an archive this node has read.
func (a *Admin) RestoreProgress() api.RestoreProgress { return a.backups.Progress() }

// Promote makes a standby the primary.
func (a *Admin) Promote(ctx context.Context, force bool) (api.Promoted, error) {
	return a.backups.Promote(ctx, force)
}
