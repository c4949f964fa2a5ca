package archive_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive"
	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

var (
	key    = bytes.Repeat([]byte{7}, 32)
	places sync.Map // by URL
)

func TestMain(m *testing.M) {
	archive.UseTestRules(func(c config.Archive) (bucket.Bucket, error) {
		p, _ := places.Load(c.URL)
		return p.(*place), nil
	})
	leaks.Check(m)
}

// A place is a folder as the nodes see it: it counts their requests, and can fail them.
type place struct {
	bucket.Bucket
	dir               string
	down, losesAnswer atomic.Bool
	creates, others   atomic.Int64
}

var errDown = errors.New("the bucket is down")

func newPlace(t *testing.T) *place {
	p := &place{dir: t.TempDir()}
	p.Bucket = must.Get(bucket.Open(config.Archive{URL: p.url()}))
	places.Store(p.url(), p)
	return p
}

func (p *place) url() string { return "file://" + p.dir }

func (p *place) Create(ctx context.Context, name string, body io.Reader) error {
	if p.creates.Add(1); p.down.Load() {
		return errDown
	}
	err := p.Bucket.Create(ctx, name, body)
	if err == nil && p.losesAnswer.Swap(false) {
		return errDown
	}
	return err
}

func (p *place) Read(ctx context.Context, name string) (io.ReadCloser, error) {
	p.others.Add(1)
	return p.Bucket.Read(ctx, name)
}

func (p *place) List(ctx context.Context, prefix, after string) iter.Seq2[bucket.Object, error] {
	p.others.Add(1)
	return p.Bucket.List(ctx, prefix, after)
}

// files returns the names of the objects that have a text in them, in order.
func (p *place) files(part string) (names []string) {
	_ = filepath.WalkDir(p.dir, func(path string, d fs.DirEntry, err error) error { // some may be pruned meanwhile
		if name := strings.TrimPrefix(path, p.dir+"/"); err == nil && !d.IsDir() && name[0] != '.' && strings.Contains(name, part) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func (p *place) open(keys ...[]byte) *archive.Archive {
	return must.Get(archive.Open(context.Background(), p.Bucket, keys))
}

// contents are values by "map/key".
type contents map[string]string

func (c contents) apply(record *fsm.Record) error {
	if record.Kind == fsm.EntryRecord && slices.Contains([]string{"m", "warm", "cold", "later"}, record.Name) {
		c[record.Name+"/"+record.Entry.Key()] = record.Entry.Value()
	} else if record.Kind == fsm.EntryGoneRecord {
		delete(c, record.Name+"/"+record.Entry.Key())
	}
	return nil
}

// replay reads sources to their ends, with their children, and returns where each has ended.
func (c contents) replay(ctx context.Context, sources []*archive.Source) (ends []archive.Position, failure error) {
	for sources = slices.Clone(sources); len(sources) > 0; sources = sources[1:] {
		s := sources[0]
		err := s.ReadBase(ctx, c.apply)
		if err == nil {
			err = s.Steps(ctx, func(step archive.Step) error {
				if step.Child != nil {
					sources = append(sources, step.Child)
				}
				return step.Records(c.apply)
			})
		}
		ends, failure = append(ends, s.Position()), errors.Join(failure, err)
	}
	return ends, failure
}

func restore(a *archive.Archive, at time.Time) (contents, []archive.Position, error) {
	plan, err := a.Plan(context.Background(), at)
	if err != nil {
		return nil, nil, err
	}
	c := contents{}
	ends, err := c.replay(context.Background(), plan.Sources)
	return c, ends, err
}

// A moment is a time, and what the cluster had then.
type moment struct {
	at time.Time
	contents
}

// A site is a cluster that archives, and a model of what it holds.
type site struct {
	*gridtest.Cluster
	t        *testing.T
	place    *place
	random   *rand.Rand
	model    contents
	advanced time.Duration
}

func settings(p *place, more string) string {
	return fmt.Sprintf("archive: {url: %q, keep: 2d}\nsecurity: {encryption_key: %q}\n%s", p.url(), base64.StdEncoding.EncodeToString(key), more)
}

func start(t *testing.T, p *place, nodes int, more string) *site {
	s := launch(t, p, nodes, more)
	s.await(api.ArchiveWriting)
	return s
}

func launch(t *testing.T, p *place, nodes int, more string) *site {
	c := gridtest.Start(t, gridtest.Options{Nodes: nodes, Config: settings(p, more)})
	return &site{Cluster: c, t: t, place: p, random: newRandom(), model: contents{}}
}

// write puts values that do not compress under some of a map's first keys, and removes one.
func (s *site) write(name string, count, keys, size int) {
	s.t.Helper()
	m, values := grid.NewMap[string, string](s.Grid(), name), map[string]string{}
	for range count {
		noise := make([]byte, size/2)
		for i := range noise {
			noise[i] = byte(s.random.Uint32())
		}
		k := fmt.Sprint("k", s.random.IntN(keys))
		values[k] = hex.EncodeToString(noise)
		s.model[name+"/"+k] = values[k]
	}
	must.OK(s.t, m.PutMany(s.t.Context(), values))
	gone := fmt.Sprint("k", s.random.IntN(keys))
	must.Get(m.Remove(s.t.Context(), gone))
	delete(s.model, name+"/"+gone)
}

func (s *site) advance(d time.Duration) {
	s.advanced += d
	s.Advance(d)
}

// moment keeps its time well apart from the writes on either side.
func (s *site) moment() moment {
	s.advance(100 * time.Millisecond)
	defer s.advance(100 * time.Millisecond)
	return moment{time.Now().Add(s.advanced), maps.Clone(s.model)}
}

func (s *site) call(method, path, body string, answer any) {
	s.t.Helper()
	n := s.Nodes()[slices.IndexFunc(s.Nodes(), (*gridtest.Node).Running)]
	request := must.Get(http.NewRequestWithContext(s.t.Context(), method, n.URL()+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must.OK(s.t, err)
	defer response.Body.Close()
	if text := must.Get(io.ReadAll(response.Body)); response.StatusCode >= 300 {
		s.t.Fatalf("%s %s: %s", method, path, text)
	} else if answer != nil {
		must.OK(s.t, json.Unmarshal(text, answer))
	}
}

func (s *site) status() (status api.ArchiveStatus) {
	s.call(http.MethodGet, "/v1/archive", "", &status)
	return status
}

// await waits until every shard is in a state, and if that is writing, has sent all.
func (s *site) await(state string) (status api.ArchiveStatus) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Logf("%+v", status)
		}
	}()
	gridtest.Eventually(s.t, "every shard to be "+state, func() bool {
		status = s.status()
		return !slices.ContainsFunc(status.Shards, func(shard api.ArchiveShard) bool {
			return shard.State != state || state == api.ArchiveWriting && shard.LagSeconds > 0
		})
	})
	return status
}

// finding returns what doctor says of the archive.
func (s *site) finding() api.Finding {
	var d api.Diagnosis
	s.call(http.MethodGet, "/v1/cluster/doctor", "", &d)
	return d.Findings[slices.IndexFunc(d.Findings, func(f api.Finding) bool { return f.Check == "archive" })]
}

func (s *site) resize(shards int) {
	s.call(http.MethodPost, "/v1/cluster/resize", fmt.Sprintf(`{"shards":%d}`, shards), nil)
	gridtest.Eventually(s.t, "the split", func() bool { return len(s.status().Shards) == shards })
	s.Settle()
}

// verify restores each moment, and the last write.
func (s *site) verify(moments ...moment) {
	s.t.Helper()
	s.await(api.ArchiveWriting)
	for i, m := range append(moments, moment{contents: s.model}) {
		got, _, err := restore(s.place.open(key), m.at)
		if err != nil || !maps.Equal(got, m.contents) {
			s.t.Fatalf("moment %d of %d has %d entries, and should have %d or others: %v", i, len(moments), len(got), len(m.contents), err)
		}
	}
}

// snapshot has each shard take one for its age.
func (s *site) snapshot() {
	s.t.Helper()
	s.await(api.ArchiveWriting)
	s.advance(25 * time.Hour)
	since := time.Now().Add(s.advanced - time.Hour)
	gridtest.Eventually(s.t, "snapshots", func() bool {
		return !slices.ContainsFunc(s.status().Shards, func(shard api.ArchiveShard) bool { return shard.Snapshot.Before(since) })
	})
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(19, 19)) }
