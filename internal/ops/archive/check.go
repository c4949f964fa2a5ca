package archive

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// maxDamage bounds the objects that a Report names.
const maxDamage = 1000

// A Report is the result of Check.
type Report struct {
	api.ArchiveSpan
	ClusterID string   `json:"cluster_id"`
	Objects   int64    `json:"objects"`
	Bytes     int64    `json:"bytes"`
	Damage    []Damage `json:"damage"`
	Gaps      []Gap    `json:"gaps"`
	// LackingKeys are those that were not at hand. Of their objects only the checksums were checked.
	LackingKeys []string `json:"lacking_keys"`
}

// A Gap is a time for which a shard's steps are lost. It cannot be restored from then until its next snapshot.
type Gap struct {
	Shard int       `json:"shard"`
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
}

type checker struct {
	mu     sync.Mutex
	report Report
}

// Check reads every object. An error means that it could not, and what is wrong with them is in the report.
func (a *Archive) Check(ctx context.Context) (Report, error) {
	histories, err := a.Histories(ctx)
	if err != nil {
		return Report{}, err
	}
	k := &checker{report: Report{ClusterID: a.ClusterID(), Damage: []Damage{}, Gaps: []Gap{}, LackingKeys: []string{}}}
	for _, h := range histories {
		shards, err := a.shards(ctx, h)
		for _, shard := range shards {
			if err == nil {
				err = k.chain(ctx, chain{a, h, shard})
			}
		}
		if err != nil {
			return Report{}, err
		}
	}
	k.report.ArchiveSpan, err = a.Span(ctx)
	return k.report, err
}

// note returns an error that is not damage.
func (k *checker) note(c chain, err error, before int64) error {
	d, is := errors.AsType[*Damage](err)
	if !is {
		return err
	}
	if _, known := c.isSpoilt(d.Object); !known {
		c.spoil(d.Object, before)
	}
	if len(k.report.Damage) < maxDamage && !slices.ContainsFunc(k.report.Damage, func(seen Damage) bool { return seen.Object == d.Object }) {
		k.report.Damage = append(k.report.Damage, *d)
	}
	return nil
}

func (k *checker) chain(ctx context.Context, c chain) error {
	for o, err := range c.bucket.List(ctx, c.folder("disk"), "") {
		if err == nil {
			_, err = k.object(ctx, c, o.Name, o.Size, func(from *bufio.Reader) error { return fsm.StreamRecords(from, ignore) })
		}
		if err := k.note(c, err, 0); err != nil {
			return err
		}
	}
	bases, err := c.bases(ctx)
	if err != nil {
		return err
	}
	for _, b := range bases {
		if _, err = k.object(ctx, c, b.name, b.size, func(from *bufio.Reader) error { return fsm.ReadSnapshot(from, ignore) }); err == nil {
			_, err = c.inspect(ctx, b)
		}
		if err := k.note(c, err, 0); err != nil {
			return err
		}
	}
	return k.pieces(ctx, c, bases)
}

// pieces follows the chain from the first snapshot. What lies before that may be half pruned.
func (k *checker) pieces(ctx context.Context, c chain, bases []base) error {
	var last piece
	var expected, reaches uint64
	if bases != nil {
		expected, reaches = bases[0].piece, bases[len(bases)-1].index
	}
	from := expected
	for f := range c.ahead(ctx, 1, math.MaxUint64, func(ctx context.Context, f *fetched) {
		var h header
		h, f.err = k.object(ctx, c, c.pieceName(f.first), f.size, readSteps)
		f.piece = h.Piece
	}) {
		if f.listErr != nil {
			return f.listErr
		} else if f.first < from && isAbsent(f.err) {
			continue
		} else if f.first >= from && expected != 0 && f.first != expected {
			_, err := c.piece(ctx, expected) // a list may miss what is created meanwhile
			if err := k.note(c, err, last.Until); err != nil {
				return err
			}
		}
		if err := k.note(c, f.err, last.Until); err != nil {
			return err
		} else if f.Kind == gapPiece && f.Gaps > 0 {
			k.report.Gaps = append(k.report.Gaps, Gap{c.shard, timeOf(f.Broke), timeOf(f.Until)})
		}
		if f.err == nil {
			last = f.piece
		}
		if f.first >= from {
			if expected = f.Last + 1; f.Kind == "" {
				expected = 0 // its header is lost
			}
		}
	}
	if expected != 0 && expected <= reaches {
		return k.note(c, damaged(c.pieceName(expected), isMissing), last.Until)
	}
	return nil
}

func ignore(*fsm.Record) error { return nil }

func readSteps(from *bufio.Reader) error {
	rest, err := io.ReadAll(from)
	for err == nil && len(rest) > 0 {
		step, after, ok := cutStep(rest)
		if rest, err = after, step.Records(ignore); !ok {
			return io.ErrUnexpectedEOF
		}
	}
	return err
}

func (k *checker) object(ctx context.Context, c chain, name string, size int64, parse func(*bufio.Reader) error) (header, error) {
	o, err := c.open(ctx, name)
	if err != nil {
		return header{}, err
	}
	defer o.Close()
	err = o.unpack(c.keys(), parse)
	locked := errors.Is(err, ErrKey)
	if locked {
		err = o.skip()
	} else if err != nil && (o.frames.err == nil || errors.Is(o.frames.err, io.EOF)) {
		err = damaged(name, "is malformed")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.report.Objects, k.report.Bytes = k.report.Objects+1, k.report.Bytes+size
	if locked && !slices.Contains(k.report.LackingKeys, o.Key) {
		k.report.LackingKeys = append(k.report.LackingKeys, o.Key)
	}
	return o.header, err
}
