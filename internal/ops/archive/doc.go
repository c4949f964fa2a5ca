// Package archive owns the continuous archive: its objects, the writer on each shard's leader, the reader
// that restores and standbys use, and pruning.
//
// The archive holds the effects of each batch, as records that a backup's loader takes, and not its commands.
// Every object is created once and never changed.
//
//	history/000001                     who writes here: a cluster since its last rewind, or the mark of a promotion
//	000001-CLUSTER/003/log/FIRST       a piece of shard 3's chain
//	000001-CLUSTER/003/snapshots/…     the shard at one index, but for the entries of its maps on disk
//	000001-CLUSTER/003/disk/…          those entries: all of them, or their changes since the last snapshot
//
// A piece of a chain is named by its first index and states its last, so the next has one possible name, and
// whoever creates that has the say. Two leaders thus cannot spoil a chain, a reader polls one name, and a
// fence at that name stops a writer at no cost to its requests. Steps that were lost leave a piece too, a gap,
// so a name that is not there is always the chain's end or damage.
package archive
