package push

import (
	"context"
	"fmt"
	"reflect"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
	"github.com/paygrid/paygrid/plugins/push/internal/fcm"
)

// A setup is the settings that hold, with their client. It never changes.
type setup struct {
	*settings
	client *fcm.Client
}

func (*pushPlugin) PerNode() []string { return []string{"credentials_file"} }

func (p *pushPlugin) Reload(ctx context.Context, section config.Section) (plugin.Change, error) {
	return live.Reload(section, p.sender != nil, defaultSettings(), func(next *settings) (plugin.Change, error) {
		old := p.sender.setup.Load()
		if reflect.DeepEqual(next, old.settings) { // with the account that the file holds now
			return plugin.Change{}, nil
		}
		if *next.account != *old.account && !p.host.Standby() { // a standby calls nobody
			if err := p.tryAccount(ctx, next, old.account); err != nil {
				return plugin.Change{}, fmt.Errorf("credentials_file: %w", err)
			}
		}
		return plugin.Change{Apply: func(ctx context.Context) error { return p.apply(ctx, next) }}, nil
	})
}

// tryAccount refuses a key that would stop the sending, or lose what waits.
func (p *pushPlugin) tryAccount(ctx context.Context, next *settings, old *fcm.Account) error {
	client := next.newClient(live.TrialTimeout, p.host.Now)
	defer client.Close()
	if _, refusal := client.Token(); refusal != nil {
		return fmt.Errorf("the new key gets no access token: %w", refusal)
	} else if next.account.ProjectID == old.ProjectID {
		return nil
	}
	// While all is held back, the old project may be the mistake that is being mended.
	if _, held, err := p.sender.reasons.Get(ctx, string(everyRun)); err != nil || held {
		return err
	}
	waiting, _, err := p.host.Backlog(ctx, queueName)
	if err == nil && waiting > 0 {
		err = fmt.Errorf("%d notifications wait for devices of project %s, and would fail in %s: let them be sent first", waiting, old.ProjectID, next.account.ProjectID)
	}
	return err
}

func (p *pushPlugin) apply(ctx context.Context, next *settings) error {
	old := p.sender.setup.Load()
	// These are the whole cluster's, so a node that changes something else must not declare its own again.
	if next.Retention != old.Retention || !reflect.DeepEqual(next.queue(), old.queue()) {
		if err := p.sender.declare(ctx, p.host, next); err != nil {
			return err
		}
	}
	if *next.account == *old.account && next.Endpoint == old.Endpoint && next.Concurrency == old.Concurrency && next.Timeout == old.Timeout {
		p.sender.setup.Swap(&setup{next, old.client}, nil)
		return nil
	}
	p.sender.setup.Swap(&setup{next, next.newClient(next.Timeout, p.host.Now)}, old.client.Close)
	if *next.account != *old.account || next.Endpoint != old.Endpoint {
		p.sender.resume()
	}
	return nil
}
