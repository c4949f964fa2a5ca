package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/router"
	"github.com/paygrid/paygrid/internal/transport/mux"
	"github.com/paygrid/paygrid/plugin"
)

// host is the plugin.Host of one plugin.
type host struct{ backend backend }

func (h *host) node() *Node  { return h.backend.node }
func (h *host) name() string { return h.backend.plugin }

func (h *host) Grid() *grid.Grid               { return grid.New(h.backend) }
func (h *host) Config() config.Section         { return h.node().config.Plugins[h.name()] }
func (h *host) Logger() *slog.Logger           { return h.node().logger.With("plugin", h.name()) }
func (h *host) Metrics() prometheus.Registerer { return h.node().metrics }
func (h *host) Now() time.Time                 { return h.node().bed.Clock.Wall() }
func (h *host) Self() plugin.Member            { return h.node().self() }
func (h *host) Members() []plugin.Member       { return h.node().members() }
func (h *host) Format() int                    { return h.node().cluster.Format() }
func (h *host) Standby() bool                  { return h.node().standby() }
func (h *host) Loopback() bool                 { return exposed(&h.node().config.Node) == "" }
func (h *host) Route(r plugin.Route) error     { return h.node().ports.http.Mount(h.name(), r) }
func (h *host) Notify(hear func(plugin.Event)) { h.node().notify(h.Logger(), hear) }

func (h *host) Rewound() time.Time {
	c, err := h.node().schema.Catalog()
	if err != nil || c.VersionFloor == 0 { // a plugin starts only once there are definitions
		return time.Time{}
	}
	return time.UnixMicro(int64(c.VersionFloor))
}

func (h *host) DeclaredMaps() []string {
	c, err := h.node().schema.Catalog()
	if err != nil { // a plugin starts only once there are definitions
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Maps)), func(name string) bool { return c.Maps[name].Owner != h.name() })
}

func (h *host) ReadyWhen(check func(context.Context) error) {
	ps := &h.node().plugins
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.checks = append(ps.checks, func(ctx context.Context) error {
		if err := check(ctx); err != nil {
			return fmt.Errorf("plugin %s: %w", h.name(), err)
		}
		return nil
	})
}

type answerFunc = func(ctx context.Context, request []byte) ([]byte, error)

func (h *host) Answer(name string, answer answerFunc) {
	h.node().plugins.answers.Store(h.name()+"/"+name, answer)
}

func (h *host) Call(ctx context.Context, memberID, name string, request []byte) ([]byte, error) {
	var w wire.Writer
	w.Text(h.name() + "/" + name)
	w.Bytes(request)
	reply, err := h.node().cluster.Mux().Call(ctx, memberID, router.MethodPlugin, w.Buffer)
	if errors.Is(err, mux.ErrNotSent) {
		return nil, fmt.Errorf("%w: %w", api.ErrUnavailable, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", api.ErrUnknown, err)
	}
	r := wire.NewReader(reply)
	if failed := r.Bool(); failed {
		return nil, api.DecodeError(r.Rest())
	}
	return r.Rest(), nil
}

// answer is the other end of Call.
func (ps *plugins) answer(ctx context.Context, _ string, request []byte) (reply []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the plugin panicked: %v", cause)
		}
	}()
	r := wire.NewReader(request)
	name := r.Text()
	if answer, ok := ps.answers.Load(name); ok {
		reply, err = answer.(answerFunc)(ctx, r.Bytes())
	} else {
		err = api.ErrUnavailable.With("that node does not answer %s, or not yet", name)
	}
	if err != nil {
		return append([]byte{1}, api.EncodeError(err)...), nil
	}
	return append([]byte{0}, reply...), nil
}
