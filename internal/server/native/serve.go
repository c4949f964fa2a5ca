package native

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/telemetry/tracing"
	"github.com/paygrid/paygrid/internal/transport/inflight"
	"github.com/paygrid/paygrid/internal/transport/rpc"
)

// maxRequest leaves room for the encoding around the stated limit.
const maxRequest = api.MaxRequest + 1<<20

var errMalformed = api.ErrInvalid.With("malformed request; use a client of the same release as the node")

// A session is the node's end of one connection.
type session struct {
	ctx     context.Context // of the connection
	backend api.Backend

	watching sync.Mutex
	stream   api.Stream
}

// Serve accepts the upgrade on conn, answers its calls until it fails or ctx ends, and closes it.
func Serve(ctx context.Context, conn net.Conn, backend api.Backend, leads func() *api.Leads, budget *inflight.Budget) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A write that fails here fails again below. From now on, package rpc notices silence.
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+Protocol+"\r\n\r\n")
	_ = conn.SetDeadline(time.Time{})
	s := &session{ctx: ctx, backend: backend}
	server := &rpc.Server{MaxRequest: maxRequest, Budget: budget, Port: "native", Timeout: timeout}
	server.Handle(Get, s.handler(s.get))
	server.Handle(Write, s.handler(s.write))
	server.Handle(Query, s.handler(s.query))
	server.Handle(Watch, s.handler(s.watch))
	server.Handle(Next, s.handler(s.next))
	server.HandleInline(Ping, func(_ string, _ []byte, reply func([]byte, error)) { reply(nil, nil) })
	server.Handle(Leads, s.handler(func(_ context.Context, _ *wire.Reader, w *wire.Writer) error {
		leads().Encode(w)
		return nil
	}))
	_ = server.Serve(ctx, conn, "") // every connection ends in an error, and the client acts on it
	if s.stream != nil {
		s.stream.Close()
	}
}

func timeout(request []byte) time.Duration { return time.Duration(wire.NewReader(request).Int()) }

func (s *session) handler(serve func(context.Context, *wire.Reader, *wire.Writer) error) rpc.Handler {
	return func(ctx context.Context, _ string, request []byte) ([]byte, error) {
		r := wire.NewReader(request)
		r.LimitLists(api.MaxOps)
		r.Int() // the timeout
		w := wire.Writer{Buffer: make([]byte, 0, 64)}
		if err := serve(ctx, r, &w); err != nil {
			return nil, refusal(err)
		}
		if len(w.Buffer) > rpc.MaxPayload {
			return nil, refusal(api.ErrTooLarge.With("the answer passes the limit of 64 MiB; ask for less at a time"))
		}
		return w.Buffer, nil
	}
}

func refusal(err error) error { return errors.New(string(api.EncodeError(err))) }

func (s *session) get(ctx context.Context, r *wire.Reader, w *wire.Writer) error {
	mapName, key := r.Text(), r.Text()
	if r.Close() != nil {
		return errMalformed
	}
	entry, err := s.backend.Get(ctx, mapName, key)
	if w.Bool(entry != nil); entry != nil {
		w.Buffer = slices.Grow(w.Buffer, 32+len(entry.Key)+len(entry.Value)+len(entry.Tag))
		entry.Encode(w)
	}
	return err
}

func (s *session) write(ctx context.Context, r *wire.Reader, w *wire.Writer) error {
	request := command.DecodeRequest(r)
	if r.Close() != nil {
		return errMalformed
	}
	ctx, request.Trace = tracing.Resume(ctx, request.Trace), "" // only the node's own spans are stored
	result, err := s.backend.Write(ctx, request)
	result.Encode(w)
	partial, ok := errors.AsType[*api.PartialError](err)
	if !ok {
		w.Count(0)
		return err
	}
	w.Count(len(partial.Ops))
	for _, i := range partial.Ops {
		w.Int(int64(i))
	}
	w.Bytes(api.EncodeError(partial.Err))
	return nil
}

func (s *session) query(ctx context.Context, r *wire.Reader, w *wire.Writer) error {
	query := api.DecodeQuery(r)
	if r.Close() != nil || query.Kind > api.QueryExplain {
		return errMalformed
	}
	result, err := s.backend.Query(ctx, query)
	result.Encode(w)
	return err
}

func (s *session) watch(ctx context.Context, r *wire.Reader, _ *wire.Writer) error {
	mapName, where := r.Text(), r.Text()
	s.watching.Lock()
	defer s.watching.Unlock()
	if r.Close() != nil || s.stream != nil {
		return errMalformed
	}
	stream, err := s.backend.Watch(inflight.With(s.ctx, inflight.From(ctx)), mapName, where)
	if err == nil {
		s.stream = stream
	}
	return err
}

func (s *session) next(ctx context.Context, r *wire.Reader, w *wire.Writer) error {
	s.watching.Lock()
	defer s.watching.Unlock()
	if r.Close() != nil || s.stream == nil {
		return errMalformed
	}
	events, err := s.stream.Next(ctx)
	w.Count(len(events))
	for i := range events {
		events[i].Encode(w)
	}
	return err
}
