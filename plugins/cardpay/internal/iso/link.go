package iso

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const (
	signOn = "001"
	echo   = "301"
)

// A link is one connection, from its dial to its first fault.
type link struct {
	client  *Client
	conn    net.Conn
	writing chan struct{} // a lock that can be given up on
	alive   context.Context
	fail    context.CancelCauseFunc
}

// A call is a request with its rules.
type call struct {
	request Message
	overdue func() bool   // nil if it may be sent at any time
	late    func(Message) // gets an answer that comes after the call has failed; must not block
}

// exchange sends the request and waits for its answer.
func (l *link) exchange(ctx context.Context, c call) (Message, error) {
	frame, err := l.client.codec.Encode(c.request)
	if err != nil {
		return Message{}, notSent(err)
	}
	w, err := l.client.waiting.add(c.request, l.client.settings.Match, c.late)
	if err != nil {
		return Message{}, notSent(err)
	}
	if err = l.write(ctx, frame, c.overdue); err == nil {
		select {
		case answer := <-w.answer:
			return answer, nil
		case <-ctx.Done():
			err = fmt.Errorf("no answer to %s: %w", c.request.Type, ctx.Err())
		case <-l.alive.Done():
			err = fmt.Errorf("the link broke before the answer to %s: %w", c.request.Type, context.Cause(l.alive))
		}
	}
	l.client.waiting.abandon(w, !errors.Is(err, acquirer.ErrNotSent))
	select {
	case answer := <-w.answer:
		return answer, nil
	default:
		return Message{}, err
	}
}

func (l *link) write(ctx context.Context, frame []byte, overdue func() bool) error {
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-ctx.Done():
		return notSent(ctx.Err())
	}
	if err := errors.Join(ctx.Err(), context.Cause(l.alive)); err != nil {
		return notSent(err)
	}
	if err := l.conn.SetWriteDeadline(time.Now().Add(l.client.environment.Timeout)); err != nil {
		return notSent(err)
	}
	if overdue != nil && overdue() {
		return notSent(errors.New("its send-by time has passed"))
	}
	if _, err := l.conn.Write(frame); err != nil {
		l.fail(err) // part of a frame may be on the stream
		return err
	}
	return nil
}

func notSent(cause error) error { return fmt.Errorf("%w: %w", acquirer.ErrNotSent, cause) }

// read hands out the host's messages until the connection fails.
func (l *link) read() error {
	reader := bufio.NewReader(l.conn)
	logger := l.client.environment.Logger
	for {
		body, err := l.client.codec.ReadFrame(reader)
		if err != nil {
			return err
		}
		message, err := l.client.codec.Decode(body)
		switch {
		case err != nil:
			logger.Warn("dropped a message from the acquirer; compare its format with the settings", "error", err)
		case message.Type == "0800":
			if err := l.acknowledge(message); err != nil {
				return err
			}
		case !isAnswer(message) || !l.client.waiting.deliver(message):
			logger.Info("dropped a message that answers no request", "type", message.Type, "trace", message.Fields[Trace])
		}
	}
}

func isAnswer(m Message) bool { return m.Type[2] == '1' || m.Type[2] == '3' }

// acknowledge answers the host's own sign-on or echo.
func (l *link) acknowledge(request Message) error {
	answer := Message{Type: "0810", Fields: map[int]string{ResponseCode: "00"}}
	for _, number := range []int{TransmissionTime, Trace, Reference, Terminal, NetworkCode} {
		answer.Fields[number] = request.Fields[number]
	}
	frame, err := l.client.codec.Encode(answer)
	if err != nil {
		return err
	}
	return l.write(l.alive, frame, nil)
}

// errNoTrace means that the cluster is in trouble, not the link.
var errNoTrace = errors.New("the cluster gave no trace number")

// manage signs on or echoes.
func (l *link) manage(code string) error {
	environment := l.client.environment
	trace, err := environment.NextTrace(l.alive)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoTrace, err)
	}
	ctx, cancel := context.WithTimeout(l.alive, environment.Timeout)
	defer cancel()
	answer, err := l.exchange(ctx, call{request: Message{Type: "0800", Fields: map[int]string{
		TransmissionTime: transmissionTime(time.Now()),
		Trace:            strconv.Itoa(trace),
		Terminal:         l.client.settings.Terminal,
		NetworkCode:      code,
	}}})
	if err != nil {
		return err
	}
	if response := answer.Fields[ResponseCode]; response != "" && l.client.authorizationCodes.outcome(response) != acquirer.Approved {
		return fmt.Errorf("the host answered network message %s with code %s", code, response)
	}
	return nil
}
