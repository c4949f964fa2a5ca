package disk

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"slices"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/raft/group"
)

// On its way to another node a snapshot has its rows between its claim and its state. They come in chunks, each
// with its length before it, and the last is empty. A chunk has the place of a space in the claim, and then rows.
const (
	chunkBytes = 256 << 10
	chunkRows  = 1 << 14 // those of other shards too, so that the stream never falls silent
	mostChunk  = 16 << 20
)

// Export returns a function that sends a stored snapshot with its rows as they are now.
func (s *Store) Export() func(to io.Writer, state io.Reader) error {
	rows := s.latest.Load()
	return func(to io.Writer, state io.Reader) error {
		rest := bufio.NewReaderSize(state, 64<<10)
		claim, err := ReadClaim(rest)
		if err == nil && claim != nil {
			err = rows.export(claim, to)
		}
		if err == nil {
			_, err = rest.WriteTo(to)
		}
		return err
	}
}

func (v *view) export(claim *Claim, to io.Writer) (err error) {
	defer table.Catch(&err)
	_, err = to.Write(claim.Encode())
	var chunk wire.Writer
	send := func() {
		if err == nil {
			_, err = to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(chunk.Buffer))), chunk.Buffer...))
		}
		chunk.Buffer = chunk.Buffer[:0]
	}
	for i, space := range claim.Spaces {
		chunk.Count(i)
		prefix, seen := rowKey(space, ""), 0
		for key, value := range v.scan(prefix, prefix, false) {
			if claim.Slots.Has(table.RowSlot(key)) {
				chunk.Bytes(key[spaceBytes:])
				chunk.Bytes(value)
			}
			if seen++; len(chunk.Buffer) >= chunkBytes || seen%chunkRows == 0 {
				if send(); err != nil {
					return err
				}
				chunk.Count(i)
			}
		}
		send()
	}
	send()
	return err
}

// Import stores the rows of a snapshot that arrives, in new spaces, and returns the snapshot as this node is to
// store it. Call done once it is loaded or refused, even after an error.
func (s *Store) Import(id group.ID, from *bufio.Reader) (state io.Reader, done func(), _ error) {
	claim, err := ReadClaim(from)
	if err != nil || claim == nil {
		return from, s.claims.pass(id, new(Claim)), err
	}
	for i := range claim.Spaces {
		claim.Spaces[i] = s.NewSpace(claim.Spaces[i]&1 == 0)
	}
	done = s.claims.pass(id, claim)
	failure := s.write(s.ctx, func(w *writer) { err = w.importRows(claim, from) })
	stored := Claim{claim.Spaces, claim.Slots, s.latest.Load().whole}
	return io.MultiReader(bytes.NewReader(stored.Encode()), from), done, cmp.Or(failure, err)
}

func (w *writer) importRows(claim *Claim, from io.Reader) error {
	var chunk []byte
	for {
		var length uint32
		if err := binary.Read(from, binary.BigEndian, &length); err != nil || length == 0 {
			return err
		} else if length > mostChunk {
			return wire.ErrMalformed
		}
		chunk = slices.Grow(chunk[:0], int(length))[:length]
		if _, err := io.ReadFull(from, chunk); err != nil {
			return err
		}
		r := wire.NewReader(chunk)
		space := r.Uint()
		for r.More() {
			key, value := r.Text(), r.Bytes()
			if space >= uint64(len(claim.Spaces)) || len(key) < 8 {
				return wire.ErrMalformed
			}
			w.Set(claim.Spaces[space], key, value)
			w.Boundary()
		}
		if err := r.Close(); err != nil {
			return err
		}
	}
}
