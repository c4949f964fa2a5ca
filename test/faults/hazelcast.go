package faults

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

// idleConnections is how many a client of one port keeps open to a node.
const idleConnections = 16

// A hazelcastClient speaks just enough of the protocol to one node, with one call at a time on a
// connection. The stock clients judge the messages' layouts, in the integration tests.
type hazelcastClient struct {
	address string
	tls     *tls.Config
	idle    chan *hazelcastConn
}

type hazelcastConn struct {
	net.Conn
	input *bufio.Reader
}

func performHazelcast(ctx context.Context, m *member, mapName, key string, op *operation) error {
	const thread, defaultTTL = 1, -1
	onKey := func(kind protocol.Type, parameters ...int64) *protocol.Builder {
		request := protocol.Request(kind, 1, 0).Long(thread)
		for _, parameter := range parameters {
			request.Long(parameter)
		}
		return request.Text(mapName).Bytes(serial.String(key))
	}
	value := serial.Long(int64(op.Value))
	answer, err := m.hazelcast.call(ctx, map[string]*protocol.Builder{
		"get":    onKey(0x010200),
		"put":    onKey(0x010F00, cmp.Or(op.TTL.Milliseconds(), defaultTTL)).Bytes(value), // set
		"add":    onKey(0x010E00, defaultTTL).Bytes(value),                                // putIfAbsent
		"swap":   onKey(0x010500).Bytes(serial.Long(int64(op.Old))).Bytes(value),          // replace
		"remove": onKey(0x010300),
	}[op.Kind])
	if err != nil {
		return err
	}
	switch op.Kind {
	case "get":
		op.Value, err = number(answer.Bytes())
	case "add":
		op.Done = answer.Bytes() == nil
	case "swap":
		op.Done = answer.Bool()
	case "remove":
		op.Done = answer.Bytes() != nil
	}
	return errors.Join(err, answer.Err())
}

func number(object serial.Data) (int, error) {
	if object == nil {
		return 0, nil
	}
	value, err := serial.Store(object, nil)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(value.Bytes))
}

func (c *hazelcastClient) call(ctx context.Context, request *protocol.Builder) (*protocol.Message, error) {
	conn, err := c.connection(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", grid.ErrUnavailable, err)
	}
	answer, err := conn.exchange(ctx, request.Finish())
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: %w", grid.ErrUnknown, err)
	}
	select {
	case c.idle <- conn:
	default:
		_ = conn.Close()
	}
	if answer.Type != protocol.Failure {
		return answer, nil
	}
	answer.Begin()
	answer.Begin()
	answer.Fixed()
	switch class, text := answer.Text(), answer.Text(); class {
	case "com.hazelcast.spi.exception.RetryableHazelcastException": // after which a stock client repeats the call
		return nil, fmt.Errorf("%w: %s", grid.ErrUnavailable, text)
	case "com.hazelcast.core.IndeterminateOperationStateException":
		return nil, fmt.Errorf("%w: %s", grid.ErrUnknown, text)
	default:
		return nil, fmt.Errorf("%s: %s", class, text)
	}
}

func (c *hazelcastClient) connection(ctx context.Context) (*hazelcastConn, error) {
	select {
	case conn := <-c.idle:
		return conn, nil
	default:
	}
	stream, err := new(net.Dialer).DialContext(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	if c.tls != nil {
		stream = tls.Client(stream, c.tls)
	}
	conn := &hazelcastConn{stream, bufio.NewReader(stream)}
	signOn := protocol.Request(0x000100, 0, 0).UUID(protocol.UUID{High: rand.Uint64(), Low: 1}).Byte(1).Text("dev").Bytes(nil).Text("")
	if answer, err := conn.exchange(ctx, append([]byte(protocol.Preamble), signOn.Finish()...)); err != nil || answer.Byte() != 0 {
		return nil, errors.Join(errors.New("the node did not let the client in"), err, conn.Close())
	}
	return conn, nil
}

func (c *hazelcastConn) exchange(ctx context.Context, request []byte) (*protocol.Message, error) {
	deadline, _ := ctx.Deadline()
	if err := c.SetDeadline(deadline); err != nil {
		return nil, err
	}
	if _, err := c.Write(request); err != nil {
		return nil, err
	}
	answer, err := protocol.Read(c.input, 1<<20)
	if err == nil {
		answer.Byte() // the count of backups
	}
	return answer, err
}

func (c *hazelcastClient) close() {
	for len(c.idle) > 0 {
		_ = (<-c.idle).Close()
	}
}
