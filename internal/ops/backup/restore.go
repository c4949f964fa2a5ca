package backup

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"maps"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Restore loads a backup into this cluster, and leaves expiry and delivery held. Until it has
// succeeded the cluster serves no data, and the same backup can be loaded again.
//
// unused, unless nil, returns an error if the cluster has data of its own.
func (s *Service) Restore(ctx context.Context, from io.Reader, key []byte, unused func(context.Context) error) (api.Restored, error) {
	end, err := s.begin()
	if err != nil {
		return api.Restored{}, err
	}
	defer end()
	info, stored, body, err := open(from, s.keysOr(key)...)
	if err != nil {
		return api.Restored{}, err
	}
	err = s.options.Schema.Edit(ctx, func(c *catalog.Catalog) error {
		if err := c.Require(stored.Format, "this backup"); err != nil {
			return err
		}
		if c.Standby() {
			return api.ErrConflict.With("this cluster is a standby: restore into a new cluster, or promote this one first")
		}
		switch c.Restoring {
		case info.ID:
			return nil
		case "":
			c.Restoring, c.Held = info.ID, true
			err := adopt(c, stored)
			if unused != nil {
				return cmp.Or(s.checkVersions("the backup", stored), unused(ctx)) // with no entries, none can be in the wrong place
			}
			return err
		default:
			return api.ErrConflict.With("this cluster holds a part of another backup: restore that one again, or start over with empty data folders")
		}
	})
	if err != nil {
		return api.Restored{}, err
	}

	loaded, err := s.load(ctx, info, body)
	if err == nil {
		err = s.options.Schema.Edit(ctx, func(c *catalog.Catalog) error {
			if c.Restoring == info.ID {
				now, _ := s.options.Cluster.Now()
				c.Restoring = ""
				c.Rewound(now)
			}
			return nil
		})
	}
	if err != nil {
		failure := api.Classify(err)
		return api.Restored{}, failure.With("the restore is not complete, and the cluster serves no data until it is; run it again: %v", err)
	}
	return loaded, nil
}

// load deals out a backup's snapshots.
func (s *Service) load(ctx context.Context, info header, body *bufio.Reader) (api.Restored, error) {
	counts := api.Restored{Backup: info.BackupInfo}
	l, err := s.newLoader(ctx, 0)
	if err != nil {
		return counts, err
	}
	defer l.close()
	slots := info.slots()
	for source := range info.Shards {
		from := &feed{at: position{source: inSnapshots}}
		for slot, shard := range slots {
			if int(shard) == source {
				from.slots.Add(slot)
			}
		}
		if err := fsm.ReadSnapshot(body, func(record *fsm.Record) error {
			count(&counts, record)
			return l.deal(from, *record)
		}); err != nil {
			return counts, unreadable(err)
		}
	}
	// Only the end shows that the file is whole.
	if _, err := body.ReadByte(); !errors.Is(err, io.EOF) {
		return counts, unreadable(cmp.Or(err, errors.New("it has more shards than its header says")))
	}
	return counts, l.settle()
}

func count(counts *api.Restored, record *fsm.Record) {
	switch record.Kind {
	case fsm.EntryRecord:
		if record.Name != api.AuditMap {
			counts.Entries++
		}
	case fsm.WaitingRecord:
		counts.Waiting++
	case fsm.DeadRecord:
		counts.Dead++
	default:
	}
}

// open reads a backup as far as its first snapshot.
func open(from io.Reader, keys ...[]byte) (info header, stored *catalog.Catalog, body *bufio.Reader, err error) {
	file, err := newFileReader(from)
	if err == nil {
		err = file.unlock(keys...)
	}
	if err != nil {
		return info, nil, nil, err
	}
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return info, nil, nil, unreadable(err)
	}
	body = bufio.NewReaderSize(unpacked, 256<<10)
	line, err := readLine(body)
	if err == nil {
		stored, err = catalog.Decode(0, line)
	}
	return file.info, stored, body, unreadable(err)
}

// maxDefinitions is beyond what a cluster can store.
const maxDefinitions = 4 << 20

func readLine(from *bufio.Reader) (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull) && len(line) < maxDefinitions; {
		var part []byte
		part, err = from.ReadSlice('\n')
		line = append(line, part...)
	}
	return line, err
}

// unreadable blames the file for an error that has no kind yet.
func unreadable(err error) error {
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known
	} else if err != nil {
		return api.ErrInvalid.With("the backup cannot be read: %v", err)
	}
	return nil
}

// adopt lays a backup's definitions over the cluster's. Where a plugin has since come to declare
// something else, that stands, as it would after a restart. No listener is left out, or its waiting
// events would be. The error names a map whose present entries would now lie on the wrong slots.
func adopt(c, stored *catalog.Catalog) (misplaced error) {
	for name, m := range stored.Maps {
		current, exists := c.Maps[name]
		m = m.Restored(current)
		if exists && m.SingleSlot != current.SingleSlot {
			misplaced = api.ErrConflict.With("map %s lives on one slot in only one of the backup and this cluster: restore into a new cluster", name)
		}
		c.Maps[name] = m
	}
	for name, queue := range stored.Queues {
		if current := c.Queues[name]; !current.Declared {
			c.Queues[name] = queue
		} else if current.SameAs(queue.Origin) {
			queue.Origin = current.Origin
			c.Queues[name] = queue
		}
	}
	maps.Copy(c.Patterns, stored.Patterns)
	maps.Copy(c.Paused, stored.Paused)
	c.VersionFloor = max(c.VersionFloor, stored.VersionFloor)
	return misplaced
}
