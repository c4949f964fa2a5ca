// Command node is paygrid as the benchmark runs it: with cardpay, and with an expiry listener that
// tells the benchmark what it hears.
package main

import (
	"bufio"
	"context"
	"net"

	"github.com/paygrid/paygrid/cmd"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay"
)

func main() { cmd.Main(forger{cardpay.New()}, &relay{keys: make(chan string, 4096)}) }

// A relay writes each expired key as a line to a TCP address. It ends with its process.
type relay struct{ keys chan string }

func (*relay) Name() string               { return "relay" }
func (*relay) Stop(context.Context) error { return nil }

func (r *relay) Start(_ context.Context, host plugin.Host) error {
	var settings struct {
		Address string `yaml:"address"`
	}
	if err := host.Config().Decode(&settings); err != nil {
		return err
	}
	conn, err := net.Dial("tcp", settings.Address)
	if err != nil {
		return err
	}
	go r.send(bufio.NewWriter(conn))
	return grid.NewMap[string, string](host.Grid(), loadgen.PendingMap).OnExpired("relay", func(_ context.Context, e grid.Event[string, string]) error {
		r.keys <- e.Key
		return nil
	})
}

func (r *relay) send(to *bufio.Writer) {
	for key := range r.keys {
		_, _ = to.WriteString(key + "\n") // the benchmark reports what it did not hear
		if len(r.keys) == 0 {
			_ = to.Flush()
		}
	}
}
