package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/plugin"
)

// plugins are the node's started plugins, and what they have registered.
type plugins struct {
	mu      sync.Mutex
	running []plugin.Plugin
	checks  []func(context.Context) error
	hearers []chan plugin.Event
	answers sync.Map // by "plugin/name"
}

// checkSections checks that each section has its plugin.
func checkSections(c *config.Config, all []plugin.Plugin) error {
	var names []string
	for _, p := range all {
		if err := config.CheckName(p.Name()); err != nil {
			return fmt.Errorf("plugin: %w", err)
		} else if slices.Contains(names, p.Name()) {
			return fmt.Errorf("plugin %s is given twice", p.Name())
		}
		names = append(names, p.Name())
	}
	for _, name := range slices.Sorted(maps.Keys(c.Plugins)) {
		if !slices.Contains(names, name) {
			return c.Plugins[name].Errorf("this binary has no such plugin; it has %q", names)
		}
	}
	return nil
}

// configure has the plugins that can read their sections do so.
func configure(c *config.Config, all []plugin.Plugin) error {
	if err := checkSections(c, all); err != nil {
		return err
	}
	for _, p := range all {
		if configurer, ok := p.(plugin.Configurer); ok {
			if err := configurer.Configure(c.Plugins[p.Name()]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (ps *plugins) start(ctx context.Context, n *Node, p plugin.Plugin) error {
	if err := p.Start(ctx, &host{n.backend(ctx, p.Name())}); err != nil {
		return err
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.running = append(ps.running, p)
	return nil
}

// stop stops the plugins that are running, last first.
func (ps *plugins) stop(ctx context.Context) (err error) {
	ps.mu.Lock()
	running := ps.running
	ps.running = nil
	ps.mu.Unlock()
	for _, p := range slices.Backward(running) {
		if cause := p.Stop(ctx); cause != nil && ctx.Err() == nil {
			err = errors.Join(err, fmt.Errorf("stopping plugin %s: %w", p.Name(), cause))
		}
	}
	return err
}

func (ps *plugins) ready(ctx context.Context) error {
	ps.mu.Lock()
	checks := ps.checks
	ps.mu.Unlock()
	for _, check := range checks {
		if err := check(ctx); err != nil {
			return api.ErrUnavailable.With("%v", err)
		}
	}
	return nil
}
