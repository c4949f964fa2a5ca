package archive

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
)

// An object is a line of text, a byte for the format, and frames. The first frame is the header in JSON. The
// others are a zstd stream, each sealed with AES-GCM if the header names a key.
const (
	magic        = "paygrid archive\n"
	objectFormat = 1
)

// A header has one of its last three parts, or none on a part of the maps on disk.
type header struct {
	Name string `json:"name"`
	Key  string `json:"key,omitempty"`
	Salt string `json:"salt,omitempty"`

	Entry    entry    `json:"entry,omitzero"`
	Piece    piece    `json:"piece,omitzero"`
	Snapshot manifest `json:"snapshot,omitzero"`
}

// A Damage is an object that is missing, or is not what was written.
type Damage struct {
	Object  string `json:"object"`
	Problem string `json:"problem"`
}

const isMissing = "is missing"

func damaged(name, problem string) error { return &Damage{name, problem} }

func (d *Damage) Error() string { return "the archive's object " + d.Object + " " + d.Problem }

// Unwrap gives the error its kind.
func (d *Damage) Unwrap() error { return api.ErrInvalid }

func isDamage(err error) bool { return errors.As(err, new(*Damage)) }

func isAbsent(err error) bool {
	d, ok := errors.AsType[*Damage](err)
	return ok && d.Problem == isMissing
}

// ErrKey is wrapped by the error for an object whose key is not at hand.
var ErrKey = errors.New("give that key, as security.encryption_key or in security.old_encryption_keys")

// With one goroutine each, zstd's coders start none of their own, and need no closing. Their options are valid.
var (
	// A sync.Pool would lose these megabytes to the collector between one piece and the next.
	encoders = make(chan *zstd.Encoder, 2)
	decoders = sync.Pool{New: func() any {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
		return d
	}}
)

func pack(to io.Writer, body func(io.Writer) error) error {
	var packer *zstd.Encoder
	select {
	case packer = <-encoders:
	default:
		packer, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
	}
	packer.Reset(to)
	err := cmp.Or(body(packer), packer.Close())
	packer.Reset(nil)
	select {
	case encoders <- packer:
	default:
	}
	return err
}

// encode writes an object, whose content comes from body, if there is one.
func encode(to io.Writer, h header, key []byte, body func(io.Writer) error) error {
	if body != nil && len(key) > 0 {
		h.Key, h.Salt = KeyID(key), rand.Text()
	}
	frames := &frameWriter{to: to}
	text, _ := json.Marshal(h) // plain data always encodes
	_, err := to.Write(append([]byte(magic), objectFormat))
	if err = cmp.Or(err, frames.frame(text, 0)); err == nil && h.Key != "" {
		err = frames.useKey(key, text)
	}
	if err == nil && body != nil {
		err = pack(frames, body)
	}
	if err != nil {
		return err
	}
	return frames.Close()
}

// create stores a small object, and returns its size.
func (a *Archive) create(ctx context.Context, h header, body func(io.Writer) error) (int64, error) {
	var whole bytes.Buffer
	if err := encode(&whole, h, a.key(), body); err != nil {
		return 0, err
	}
	return int64(whole.Len()), a.bucket.Create(ctx, h.Name, bytes.NewReader(whole.Bytes()))
}

// An object is open for reading, just past its header.
type object struct {
	header
	io.Closer
	text   []byte // of the header
	frames frameReader
}

func (a *Archive) open(ctx context.Context, name string) (*object, error) {
	stream, err := a.bucket.Read(ctx, name)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, damaged(name, isMissing)
	} else if err != nil {
		return nil, err
	}
	o := &object{Closer: stream, frames: frameReader{name: name, from: bufio.NewReader(stream)}}
	if err := o.readHeader(name); err != nil {
		_ = stream.Close() // it was only read
		return nil, err
	}
	return o, nil
}

func (o *object) readHeader(name string) error {
	start := make([]byte, len(magic)+1)
	if err := o.frames.fill(start); err != nil {
		return err
	} else if !bytes.HasPrefix(start, []byte(magic)) {
		return damaged(name, "is not one of a paygrid archive")
	} else if format := start[len(magic)]; format != objectFormat {
		return api.ErrInvalid.With("the archive's object %s has format %d, and this release reads format %d: use the release that wrote it", name, format, objectFormat)
	}
	text, _, err := o.frames.frame()
	if err != nil {
		return err
	}
	if o.text = bytes.Clone(text); json.Unmarshal(text, &o.header) != nil || o.Name != name {
		return damaged(name, "was written under another name")
	}
	return nil
}

func (a *Archive) header(ctx context.Context, name string) (header, error) {
	o, err := a.open(ctx, name)
	if err != nil {
		return header{}, err
	}
	return o.header, o.Close()
}

// unpack gives read the object's content, and then makes sure that the object was whole.
func (o *object) unpack(keys [][]byte, read func(*bufio.Reader) error) error {
	if o.Key != "" {
		at := slices.IndexFunc(keys, func(key []byte) bool { return KeyID(key) == o.Key })
		if at < 0 {
			return fmt.Errorf("%w: %w", api.ErrInvalid.With("the archive's object %s is encrypted with the key %s", o.Name, o.Key), ErrKey)
		} else if err := o.frames.useKey(keys[at], o.text); err != nil {
			return err
		}
	}
	unpacker := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(unpacker)
	defer func() { _ = unpacker.Reset(nil) }() // only a closed one fails
	err := unpacker.Reset(&o.frames)
	if err == nil {
		err = read(bufio.NewReaderSize(unpacker, 32<<10))
	}
	if err == nil {
		return o.skip()
	} else if o.frames.err != nil && !errors.Is(o.frames.err, io.EOF) {
		return o.frames.err // whatever those above it have made of it
	}
	return err
}

// skip checks the rest of the object, and needs no key.
func (o *object) skip() error {
	_, err := io.Copy(io.Discard, &o.frames)
	return err
}

// read is open and unpack.
func (a *Archive) read(ctx context.Context, name string, read func(*bufio.Reader) error) (header, error) {
	o, err := a.open(ctx, name)
	if err != nil {
		return header{}, err
	}
	defer o.Close()
	return o.header, o.unpack(a.keys(), read)
}
