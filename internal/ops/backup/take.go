package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/router"
	"github.com/paygrid/paygrid/internal/kv/schema"
	"github.com/paygrid/paygrid/internal/kv/shard"
)

// silence is how long a shard's stream may bring nothing before the backup fails.
const silence = 30 * time.Second

// Options are the parts of a node that a Service works with.
type Options struct {
	Cluster *cluster.Cluster
	Schema  *schema.Schema
	Router  *router.Router
	Shards  *shard.Set
	Logger  *slog.Logger
	Archive func() config.Archive // the node's section, for its credentials
	Full    func(shard int) bool  // whether a node that holds it is past its memory budget
	Key     []byte                // the node's encryption key, or nil
	OldKeys func() [][]byte       // its earlier keys, which only a restore tries; may be nil
}

// A Service takes and restores backups of the whole cluster, from one node.
type Service struct {
	options Options
	leaders *router.Endpoint[struct{}, string]
	turn    chan struct{} // held by this node's one backup or restore

	progress atomic.Pointer[stage]
	follower atomic.Pointer[follower] // while this node follows an archive
	reports  *router.Endpoint[struct{}, report]
}

// New returns a service that also answers the other nodes'.
func New(options Options) *Service {
	s := &Service{options: options, turn: make(chan struct{}, 1)}
	s.leaders = router.ServeJSON(options.Router, router.MethodBackup, func(context.Context, *shard.Replica, struct{}) (string, error) {
		return options.Cluster.NodeID(), nil
	})
	s.reports = router.ServeJSON(options.Router, methodStandby, s.serveReport)
	options.Cluster.Mux().HandleStream(router.MethodBackup, s.sendSnapshot)
	return s
}

func (s *Service) begin() (end func(), err error) {
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }, nil
	default:
		return nil, api.ErrConflict.With("this node is already busy with a backup or a restore; try again when that has ended")
	}
}

func (s *Service) keyOr(given []byte) []byte {
	if given != nil {
		return given
	}
	return s.options.Key
}

// keysOr returns the keys to try on a backup.
func (s *Service) keysOr(given []byte) [][]byte {
	switch {
	case s.keyOr(given) == nil:
		return nil
	case given != nil || s.options.OldKeys == nil:
		return [][]byte{s.keyOr(given)}
	}
	return append([][]byte{s.options.Key}, s.options.OldKeys()...)
}

// Backup writes a backup that holds every write acknowledged before the call. It is encrypted with
// key, or else with the node's own if there is one.
func (s *Service) Backup(ctx context.Context, to io.Writer, key []byte) error {
	end, err := s.begin()
	if err != nil {
		return err
	}
	defer end()
	if _, err := s.options.Schema.Catalog(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx) // closes the streams
	defer cancel()
	taken, _ := s.options.Cluster.Now()

	streams, layout, err := s.openSnapshots(ctx)
	if err != nil {
		return err
	}
	// Read afterwards, the definitions cover every map that a snapshot has.
	c, err := s.options.Schema.CurrentCatalog(ctx)
	if err = cmp.Or(err, s.options.Schema.Whole(ctx)); err != nil {
		return err
	}

	key = s.keyOr(key)
	h := header{BackupInfo: api.BackupInfo{
		ID: rand.Text(), ClusterID: s.options.Cluster.ID(), Taken: taken.UTC(), Shards: len(streams), Encrypted: key != nil,
	}}
	if !bytes.Equal(layout.Slots[:], h.slots()) {
		h.Slots = layout.Slots[:]
	}
	file, err := newFileWriter(to, h, key)
	if err != nil {
		return err
	}
	frames := bufio.NewWriterSize(file, maxFrame/2)
	body, _ := gzip.NewWriterLevel(frames, gzip.BestSpeed) // the level is valid
	if err := json.NewEncoder(body).Encode(c); err != nil {
		return err
	}
	for id, stream := range streams {
		if err := copySnapshot(body, stream); err != nil {
			return fmt.Errorf("%w: the backup broke off at shard %d: %w", api.ErrUnavailable, id, err)
		}
	}
	if err := cmp.Or(body.Close(), frames.Flush()); err != nil {
		return err
	}
	return file.Close()
}

// openSnapshots has all snapshots taken before any is read, so that they lie as close together as they can.
// If a shard splits meanwhile, they may lack its child's slots or have them twice, and it starts over.
func (s *Service) openSnapshots(ctx context.Context) ([]net.Conn, *cluster.Layout, error) {
	for {
		layout := s.options.Cluster.Layout()
		streams := make([]net.Conn, len(layout.Shards))
		var opening errgroup.Group
		for id := range streams {
			opening.Go(func() (err error) {
				streams[id], err = s.openSnapshot(ctx, id)
				return err
			})
		}
		if err := opening.Wait(); err != nil {
			return nil, nil, err
		}
		if err := s.options.Router.Ping(ctx); err != nil || s.options.Router.Shards() == len(streams) {
			return streams, layout, err
		}
		for _, stream := range streams {
			_ = stream.Close() // nothing was read
		}
	}
}

// openSnapshot returns a stream, open until ctx ends, whose other end has taken the shard's snapshot.
func (s *Service) openSnapshot(ctx context.Context, id int) (net.Conn, error) {
	search, cancel := context.WithTimeout(ctx, api.Timeout)
	defer cancel()
	for {
		leader, err := s.leaders.Call(search, id, struct{}{})
		if err != nil {
			return nil, err
		}
		if conn, err := s.options.Cluster.Mux().DialStream(search, leader, router.MethodBackup); err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			_ = conn.SetDeadline(time.Now().Add(api.Timeout)) // the exchange fails too
			message := []byte{byte(id)}
			if _, err = conn.Write(message); err == nil {
				_, err = conn.Read(message)
			}
			if err == nil {
				return conn, nil
			}
			_ = conn.Close()
		}
		time.Sleep(50 * time.Millisecond) // the leader has just changed
	}
}

// sendSnapshot is the leader's end. It hears a shard's number, and repeats it once it has taken the
// snapshot. At the next byte it sends that. Whatever goes wrong, it hangs up.
func (s *Service) sendSnapshot(_ string, conn net.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), api.Timeout)
	defer cancel()
	message := []byte{0}
	if _, err := conn.Read(message); err != nil {
		return
	}
	var snapshot *fsm.Snapshot
	replica := s.options.Shards.Replica(int(message[0]))
	if replica == nil || replica.Read(ctx, func(s *fsm.State, _ int64) { snapshot = s.Snapshot() }) != nil {
		return
	}
	// The shards before this one may take any time. Keep-alives find a peer that has vanished.
	_, _ = conn.Write(message) // the read fails too
	if _, err := conn.Read(message); err == nil {
		_ = snapshot.Encode(conn) // the other end sees that it is not whole
	}
}

// copySnapshot fails unless the snapshot is whole: its sender's death also ends the stream.
func copySnapshot(to io.Writer, stream net.Conn) error {
	_ = stream.SetDeadline(time.Now().Add(silence)) // the write fails too
	if _, err := stream.Write([]byte{0}); err != nil {
		return err
	}
	from := bufio.NewReaderSize(io.TeeReader(patientReader{stream}, to), 256<<10)
	return errors.Join(fsm.ReadSnapshot(from, func(*fsm.Record) error { return nil }), stream.Close())
}

// A patientReader may take any time as a whole, for as long as data keeps coming.
type patientReader struct{ conn net.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(silence)) // the read fails too
	return r.conn.Read(p)
}
