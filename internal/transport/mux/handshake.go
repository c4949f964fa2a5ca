package mux

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

const (
	magic           = "PGRD"
	protocolVersion = 1
	maxHello        = 4 << 10
	dialTimeout     = 2 * time.Second
)

var errForeign = errors.New("the other end does not speak paygrid's cluster protocol, or only one end uses TLS")

type purpose uint8

const (
	purposeLink purpose = iota
	purposeStream
	purposeGreeting
)

// A hello is the first message of each side. The version leads it, so later versions may change
// the rest.
type hello struct {
	version                      uint64
	purpose                      purpose
	method                       Method
	clusterID, nodeID, name, run string
	wanted                       string // from the dialer: the node that it means to reach, if it cares
	refusal                      string // from the listener: why not, if not
}

func (m *Mux) sendHello(conn net.Conn, h hello) error {
	var w wire.Writer
	w.Uint(protocolVersion)
	w.Byte(byte(h.purpose))
	w.Byte(byte(h.method))
	for _, text := range []string{*m.clusterID.Load(), m.NodeID(), m.options.Name, m.run, h.wanted, h.refusal} {
		w.Text(text)
	}
	return writeMessage(conn, w.Buffer)
}

// ReadCaller reads the first message of a connection without TLS, and returns the name of the node
// that dialled. It is for a relay between nodes.
func ReadCaller(conn io.Reader) (name string, err error) {
	h, err := readHello(conn)
	return h.name, err
}

func readHello(conn io.Reader) (hello, error) {
	message, err := readMessage(context.Background(), conn, maxHello)
	if err != nil {
		return hello{}, err
	}
	r := wire.NewReader(message)
	h := hello{version: r.Uint()}
	if h.version != protocolVersion {
		return h, nil
	}
	h.purpose, h.method = purpose(r.Byte()), Method(r.Byte())
	for _, text := range []*string{&h.clusterID, &h.nodeID, &h.name, &h.run, &h.wanted, &h.refusal} {
		*text = r.Text()
	}
	return h, r.Close()
}

func (m *Mux) dialNode(ctx context.Context, nodeID string, purpose purpose, method Method) (net.Conn, error) {
	address := m.Addr()
	if nodeID != m.NodeID() {
		address = m.options.Resolve(nodeID)
	}
	if address == "" {
		return nil, fmt.Errorf("the address of node %s is not known", nodeID)
	}
	return m.dial(ctx, address, hello{purpose: purpose, method: method, wanted: nodeID})
}

func (m *Mux) dial(ctx context.Context, address string, ours hello) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	secure := m.tls.Load()
	if secure != nil {
		dial = (&tls.Dialer{Config: secure.client}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	theirs, err := m.introduce(conn, ours)
	if !keep() {
		err = ctx.Err()
	}
	tracked, distrust := m.track(conn, secure)
	if err = cmp.Or(err, distrust); err != nil {
		_ = tracked.Close()
		return nil, fmt.Errorf("handshake with %s: %w", address, err)
	}
	return m.options.Faults.wrap(tracked, m.options.Name, theirs.name), nil
}

func (m *Mux) introduce(conn net.Conn, ours hello) (hello, error) {
	if err := m.sendHello(conn, ours); err != nil {
		return hello{}, err
	}
	theirs, err := readHello(conn)
	switch {
	case errors.Is(err, io.EOF):
		err = errors.New("the other end hung up: it is stopping or busy, or only one end uses TLS")
	case err != nil:
	case theirs.version != protocolVersion:
		err = fmt.Errorf("it speaks version %d of the cluster protocol, and this node version %d", theirs.version, protocolVersion)
	case theirs.refusal != "":
		err = errors.New(theirs.refusal)
	}
	return theirs, err
}

func notSent(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrNotSent, err)
}

func writeMessage(conn net.Conn, message []byte) error {
	header := binary.BigEndian.AppendUint32([]byte(magic), uint32(len(message)))
	_, err := conn.Write(append(header, message...))
	return err
}

func readMessage(ctx context.Context, conn io.Reader, limit int) ([]byte, error) {
	header := make([]byte, len(magic)+4)
	if _, err := io.ReadFull(conn, header); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(header[len(magic):]))
	if !bytes.HasPrefix(header, []byte(magic)) || size > limit {
		return nil, errForeign
	}
	return inflight.From(ctx).Append(ctx, nil, conn, size)
}
