package archive

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
)

// A chain is one shard's objects in one history.
type chain struct {
	*Archive
	history History
	shard   int
}

// The kinds of piece.
const (
	stepsPiece = "steps"
	gapPiece   = "gap" // its steps are lost, or came before the archive did
	fencePiece = "fence"
	// A writer that finds the last piece damaged goes on as if it were of this kind, and had one index.
	lostPiece = "lost"
)

// A piece describes one object of a chain. It repeats what a reader or a new leader must know of all before it.
// The zero piece stands for an empty chain.
type piece struct {
	Kind  string `json:"kind"`
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	From  int64  `json:"from"` // the stamps of those
	Until int64  `json:"until"`

	// Since is the end of the last gap. It is 0 on a chain that has every step since the split that made its shard.
	Since uint64 `json:"since,omitempty"`
	// Gaps counts those that have lost steps. Broke is the stamp before the last of them, and Resumed its end.
	Gaps    int   `json:"gaps,omitempty"`
	Broke   int64 `json:"broke,omitempty"`
	Resumed int64 `json:"resumed,omitempty"`

	// Weight is what the pieces before this one cost to read.
	Weight int64 `json:"weight,omitempty"`

	Children []birth `json:"children,omitempty"`
	// Given has the child's slots, on the piece of a split. That has no other step.
	Given []byte `json:"given,omitempty"`
}

type birth struct {
	Shard int    `json:"shard"`
	Index uint64 `json:"index"`
	Stamp int64  `json:"stamp"`
}

// next returns the piece after this one, as yet without a step.
func (p piece) next(kind string) piece {
	p.Kind, p.First, p.From, p.Given = kind, p.Last+1, p.Until, nil
	return p
}

// A piece's content is steps: an index and a stamp in eight bytes each, a length in four, and records.
const stepHeader = 20

// cutStep returns the first step of data, which shares its bytes.
func cutStep(data []byte) (step Step, rest []byte, ok bool) {
	if len(data) < stepHeader {
		return step, nil, false
	}
	end := stepHeader + int(binary.BigEndian.Uint32(data[16:]))
	if end > len(data) {
		return step, nil, false
	}
	return Step{Index: binary.BigEndian.Uint64(data), Stamp: int64(binary.BigEndian.Uint64(data[8:])), Data: data[stepHeader:end:end]}, data[end:], true
}

// A listed piece is known by its name alone.
type listed struct {
	first uint64
	size  int64
}

// pieces yields those that begin at an index or later.
func (c chain) pieces(ctx context.Context, from uint64) iter.Seq2[listed, error] {
	return func(yield func(listed, error) bool) {
		folder := c.folder("log")
		for o, err := range c.bucket.List(ctx, folder, c.pieceName(max(from, 1)-1)) {
			if first, ok := parseIndex(strings.TrimPrefix(o.Name, folder), "/"); (ok || err != nil) && !yield(listed{first, o.Size}, err) {
				return
			}
		}
	}
}

// bases returns the snapshots, oldest first.
func (c chain) bases(ctx context.Context) (all []base, _ error) {
	for o, err := range c.bucket.List(ctx, c.folder("snapshots"), "") {
		if err != nil {
			return nil, err
		} else if b, ok := parseBase(o.Name, o.Size); ok {
			all = append(all, b)
		}
	}
	return all, nil
}

func (c chain) piece(ctx context.Context, first uint64) (piece, error) {
	h, err := c.header(ctx, c.pieceName(first))
	return h.Piece, err
}

// load returns a piece with its steps.
func (c chain) load(ctx context.Context, first uint64) (_ piece, steps []byte, _ error) {
	h, err := c.read(ctx, c.pieceName(first), func(from *bufio.Reader) (err error) {
		steps, err = io.ReadAll(from)
		return err
	})
	return h.Piece, steps, err
}

// end returns the last piece. It looks back from an index near that, or else from the last snapshot, so as not to
// list a month of names.
func (c chain) end(ctx context.Context, near uint64) (piece, error) {
	if near == 0 {
		bases, err := c.bases(ctx)
		if err != nil {
			return piece{}, err
		} else if bases != nil {
			near = bases[len(bases)-1].piece
		}
	}
	for back := uint64(4096); ; back *= 32 {
		var before, last uint64
		for p, err := range c.pieces(ctx, near-min(back, near)) {
			if err != nil {
				return piece{}, err
			}
			before, last = last, p.first
		}
		if last == 0 && back >= near {
			return piece{}, nil
		} else if last == 0 {
			continue
		}
		end, err := c.tip(ctx, last)
		if end.Kind == lostPiece && before != 0 {
			if end, err = c.tip(ctx, before); err == nil {
				end = end.lost(last)
			}
		}
		return end, err
	}
}

// lost returns what stands for a damaged piece after this one.
func (p piece) lost(first uint64) piece {
	p = p.next(lostPiece)
	p.First, p.Last = first, first
	return p
}

func (c chain) tip(ctx context.Context, first uint64) (piece, error) {
	p, err := c.piece(ctx, first)
	if isDamage(err) && !isAbsent(err) {
		return piece{}.lost(first), nil
	}
	return p, err
}

// add stores the next piece, and returns whichever then has that name.
func (c chain) add(ctx context.Context, p piece, body func(io.Writer) error) (_ piece, size int64, err error) {
	size, err = c.create(ctx, header{Name: c.pieceName(p.First), Piece: p}, body)
	if errors.Is(err, bucket.ErrExists) {
		p, err = c.tip(ctx, p.First)
	}
	return p, size, err
}

// shards returns those that have an object, in order. It makes one short list for each.
func (a *Archive) shards(ctx context.Context, h History) (all []int, _ error) {
	for after, more := "", true; more; {
		more = false
		for o, err := range a.bucket.List(ctx, h.folder(), after) {
			if err != nil {
				return nil, err
			}
			number, _, inFolder := strings.Cut(strings.TrimPrefix(o.Name, h.folder()), "/")
			if shard, err := strconv.ParseUint(number, 10, 8); inFolder && err == nil && len(number) == 3 {
				all, after, more = append(all, int(shard)), h.folder()+number+"0", true // the character after the slash
				break
			}
		}
	}
	return all, nil
}
