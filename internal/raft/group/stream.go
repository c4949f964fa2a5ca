package group

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wire"
)

// A snapshot's stream carries a frame with the request, the state, and a frame with the answer.
const (
	// A follower does nothing else while it reads a snapshot, so a stream may not stall for long.
	stallHeartbeats = 8
	// What is for the annex comes first, and keeps nothing else waiting. It may wait for a busy disk.
	annexHeartbeats = 48
	// loadTimeout covers the follower's sync of the snapshot, and its loading.
	loadTimeout = 10 * time.Minute
)

// InstallSnapshot sends the state in the clear, since each node encrypts with its own key.
func (in *instance) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, state io.Reader) error {
	defer in.peer(id).feed(request.LastLogIndex)()
	conn, err := in.group.host.options.Mux.DialStream(in.ctx, string(id), methodSnapshot)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(in.ctx, func() { _ = conn.Close() })()

	stream := stallingConn{conn, annexHeartbeats * in.timing.Heartbeat}
	if err := writeFrame(stream, encodeRequest(in.group.id, request)); err != nil {
		return err
	}
	export := noAnnex{}.Export()
	if stored, ok := state.(source); ok {
		export = stored.export
	}
	if err := export(stream, state); err != nil {
		return err
	}
	message, err := readFrame(stallingConn{conn, loadTimeout})
	if err != nil {
		return err
	}
	a, err := decodeAnswer(message)
	response.Term, response.Success = a.term, a.yes
	if a.yes {
		in.group.logger.Info("sent a snapshot", "to", id, "index", request.LastLogIndex, "bytes", request.Size)
	}
	return err
}

// receiveSnapshot reports a failure by hanging up.
func (h *Host) receiveSnapshot(from string, conn net.Conn) {
	stream := &stallingConn{conn, annexHeartbeats * h.options.Timing.Heartbeat}
	message, err := readFrame(stream)
	if err != nil {
		return
	}
	id, decoded, err := decodeRequest(from, message)
	request, ok := decoded.(*raft.InstallSnapshotRequest)
	in := h.instance(id)
	if err != nil || !ok || in == nil {
		return
	}
	imported, done, err := h.options.Annex.Import(id, bufio.NewReaderSize(stream, 64<<10))
	defer func() {
		if in.ctx.Err() != nil {
			<-in.stopped // raft may yet store the snapshot
		}
		done()
	}()
	if err != nil {
		return
	}
	stream.limit = stallHeartbeats * h.options.Timing.Heartbeat
	state := io.LimitReader(imported, request.Size)
	answers := make(chan []byte, 1) // nil for a failure
	in.enqueue(delivery{request: request, snapshot: state, reply: func(message []byte, err error) {
		if err != nil {
			message = nil
		}
		answers <- message
	}})
	if message := <-answers; message != nil {
		// The sender reads only after it has written all, needed or not.
		if _, err := io.Copy(io.Discard, state); err == nil {
			_ = writeFrame(stream, message) // the sender sees the failure
		}
	}
}

// A stallingConn fails a read or a write that takes longer than limit.
type stallingConn struct {
	conn  net.Conn
	limit time.Duration
}

func (c stallingConn) Read(p []byte) (int, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(c.limit)); err != nil {
		return 0, err
	}
	return c.conn.Read(p)
}

func (c stallingConn) Write(p []byte) (int, error) {
	if err := c.conn.SetWriteDeadline(time.Now().Add(c.limit)); err != nil {
		return 0, err
	}
	return c.conn.Write(p)
}

func writeFrame(w io.Writer, message []byte) error {
	if len(message) >= 1<<16 {
		return wire.ErrMalformed
	}
	_, err := w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	return err
}

func readFrame(r io.Reader) ([]byte, error) {
	var length uint16
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, errors.Join(errors.New("the snapshot stream ended early"), err)
	}
	message := make([]byte, length)
	_, err := io.ReadFull(r, message)
	return message, err
}
