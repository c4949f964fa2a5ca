package rpc

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

const (
	headerSize = 14 // payload length (4), kind, method, call ID (8)
	maxBacklog = 2 * MaxPayload
	keptBuffer = 64 << 10

	// Silence is counted in ticks, not read from a clock, so that a process that was itself
	// paused does not blame its peer.
	heartbeatInterval = 250 * time.Millisecond
	silentHeartbeats  = 8
)

type kind uint8

const (
	kindHeartbeat kind = iota
	kindRequest
	kindCancel
	kindReply
	kindError
	kindRefused
)

type frame struct {
	kind    kind
	method  Method
	id      uint64
	payload []byte
	permit  *inflight.Permit // of a request that a bounded server has read
}

// A framer moves frames over a connection. It takes frames before it has one.
type framer struct {
	wake             chan struct{}
	failed           chan struct{}
	listening, heard atomic.Bool
	account          *inflight.Account // nil if nothing but maxBacklog bounds it

	mu       sync.Mutex
	backlog  inflight.Backlog
	queuedID uint64 // the last request in the backlog
	takenID  uint64 // the last request given to the connection; later ones surely never left
	err      error
}

func newFramer() *framer {
	return &framer{wake: make(chan struct{}, 1), failed: make(chan struct{})}
}

func (f *framer) send(out frame) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sendLocked(out)
}

func (f *framer) sendLocked(out frame) error {
	switch {
	case f.err != nil:
		return f.err
	case len(out.payload) > MaxPayload:
		return errTooLarge
	case f.backlog.Size()+len(out.payload) > maxBacklog:
		return errBacklog
	}
	if f.backlog.Size() == 0 {
		wait.Signal(f.wake)
	}
	header := [headerSize]byte{4: byte(out.kind), 5: byte(out.method)}
	binary.BigEndian.PutUint32(header[:], uint32(len(out.payload)))
	binary.BigEndian.PutUint64(header[6:], out.id)
	f.account.Queue(headerSize + len(out.payload))
	f.backlog.Add(header[:], out.payload)
	if out.kind == kindRequest {
		f.queuedID = out.id
	}
	return nil
}

// fail ends the connection. The first cause is kept.
func (f *framer) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err, f.backlog = err, inflight.Backlog{}
		f.account.Fail()
		close(f.failed)
	}
}

// A receiver is given each frame but the heartbeats, and reads its payload. What it leaves is skipped.
type receiver func(in frame, payload *io.LimitedReader) error

// whole is the receiver for an end that is trusted with as much memory as it announces.
func whole(receive func(frame) error) receiver {
	return func(in frame, payload *io.LimitedReader) error {
		in.payload = make([]byte, payload.N)
		if _, err := io.ReadFull(payload, in.payload); err != nil {
			return err
		}
		return receive(in)
	}
}

// run gives each frame to receive until the connection fails, then closes it and returns the cause.
func (f *framer) run(conn net.Conn, limit int, receive receiver) error {
	var group sync.WaitGroup
	group.Go(func() { f.write(conn) })
	group.Go(func() {
		f.watch()
		_ = conn.Close()
	})
	f.fail(f.read(conn, limit, receive))
	group.Wait()
	return f.err
}

func (f *framer) read(conn net.Conn, limit int, receive receiver) error {
	reader := bufio.NewReaderSize(hearing{conn, f}, 64<<10)
	payload := &io.LimitedReader{R: reader}
	var header [headerSize]byte
	for {
		if _, err := io.ReadFull(reader, header[:]); err != nil {
			return err
		}
		if payload.N = int64(binary.BigEndian.Uint32(header[:])); payload.N > int64(limit) {
			return errTooLarge
		}
		in := frame{kind: kind(header[4]), method: Method(header[5]), id: binary.BigEndian.Uint64(header[6:])}
		var err error
		if in.kind != kindHeartbeat {
			err = receive(in, payload)
		}
		if err == nil && payload.N > 0 {
			_, err = io.Copy(io.Discard, payload)
		}
		if err != nil {
			return err
		}
	}
}

func (f *framer) write(conn net.Conn) {
	var batch []byte
	for {
		select {
		case <-f.wake:
		case <-f.failed:
			return
		}
		wait.Turn()
		for more := true; more; {
			if batch, more = f.next(batch); batch == nil {
				break
			}
			if _, err := f.account.Send(conn, batch); err != nil {
				f.fail(err)
				return
			}
		}
		if cap(batch) > keptBuffer {
			batch = nil
		}
	}
}

// next returns the next bytes to write, if any, and whether others wait behind them.
func (f *framer) next(written []byte) (batch []byte, more bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if batch = f.backlog.Next(written); batch != nil {
		f.takenID = f.queuedID
	}
	return batch, f.backlog.Size() > 0
}

// watch tells the other end that this one lives, and returns once the connection has failed.
func (f *framer) watch() {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for silent := 0; silent < silentHeartbeats; silent++ {
		select {
		case <-ticker.C:
		case <-f.failed:
			return
		}
		_ = f.send(frame{kind: kindHeartbeat}) // a full backlog is sign of life enough
		if f.heard.Swap(false) || !f.listening.Load() {
			silent = -1
		}
	}
	f.fail(errSilent)
}

// hearing notes every read, so that a large frame on a slow line does not pass for silence.
// Nor does the time in which this end waits for room, and reads nothing.
type hearing struct {
	io.Reader
	framer *framer
}

func (h hearing) Read(p []byte) (int, error) {
	h.framer.listening.Store(true)
	n, err := h.Reader.Read(p)
	h.framer.heard.Store(true)
	h.framer.listening.Store(false)
	return n, err
}
