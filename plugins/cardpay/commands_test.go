package cardpay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
)

// A terminal is the plugin.CLI of a test. It prints a table's cells with one space between them.
type terminal struct {
	plugin.CLI // for the methods that cardpay does not call
	site       *site
	root       cobra.Command
	out        strings.Builder
}

func (c *terminal) Add(command *cobra.Command) { c.root.AddCommand(command) }
func (*terminal) AddSimulator(*cobra.Command)  {}

func (c *terminal) Call(_ context.Context, method, path string, body, answer any) error {
	r, refusal := c.site.call(method, c.site.url(0)+path, body), new(plugin.Problem)
	if r.code/100 == 2 {
		return json.Unmarshal([]byte(r.body), answer)
	}
	return errors.Join(json.Unmarshal([]byte(r.body), refusal), refusal)
}

func (c *terminal) Print(_ any, table [][]string) error {
	for _, row := range table {
		c.out.WriteString(strings.Join(row, " ") + "\n")
	}
	return nil
}

// run checks that `paygrid payment line` succeeds or fails, and prints each of the texts.
func (s *site) run(t *testing.T, line string, succeeds bool, texts ...string) (printed string) {
	t.Helper()
	c := &terminal{site: s}
	New().(plugin.Commander).Commands(c)
	c.root.SilenceUsage = true
	c.root.SetOut(&c.out)
	c.root.SetErr(&c.out)
	c.root.SetArgs(strings.Fields("payment " + line))
	err := c.root.ExecuteContext(t.Context())
	for _, text := range append(texts, "") {
		if (err == nil) != succeeds || !strings.Contains(c.out.String(), text) {
			t.Fatalf("%s: got %v, and\n%s\nwant %q", line, err, &c.out, text)
		}
	}
	return c.out.String()
}

func TestTheCommands(t *testing.T) {
	t.Parallel()
	bank := httptest.NewServer(simulator.New(simulator.Options{Keep: 100}).Handler())
	t.Cleanup(bank.Close)
	s := new(site)
	s.start(t, fmt.Sprintf(`confirm_within: 1h, retention: 1000h, acquirers: [{name: main, protocol: http, address: %q},
		{name: other, protocol: simulated, prefixes: ["5"]}]`, bank.URL), func(options *gridtest.Options) { options.Nodes = 1 })
	tomorrow := time.Now().UTC().Truncate(24 * time.Hour).Add(24 * time.Hour)
	s.Advance(time.Until(tomorrow) + time.Hour) // far from midnight, whenever this runs

	kept, cancelled, dollars := s.order(t, visa).confirmed(), s.order(t, visa).authorized(), s.order(t, visa)
	dollars.Currency = "USD"
	dollars.confirmed().refund("r1", 250)
	cancelled.cancel()
	s.order(t, simulator.DeclinedCard).authorize()
	s.order(t, mastercard).confirmed()
	first, second := kept.get().Reference, cancelled.becomes(reversed).Reference
	dollars.refundsEnd()

	s.run(t, "show "+dollars.ID, true, "amount 30.00 USD", "card 411111******1111", "\nauthorized 20", "refunded 2.50 USD")
	s.run(t, "show nothing", false, "no such payment")
	s.run(t, "list --status reversed", true, cancelled.ID+" reversed", "2000 JPY")
	s.run(t, "list --limit 2", true, "More may match")
	s.run(t, "list --from yesterday", false, "from: must be a time")
	s.run(t, "migration phase", false, "runs no migration")

	ledger, file := s.call("GET", bank.URL+"/ledger.csv", nil).body, filepath.Join(t.TempDir(), "statement.csv")
	reconcile := func(text, flags string, succeeds bool, texts ...string) {
		t.Helper()
		equal(t, "error", os.WriteFile(file, []byte(text), 0o600), nil)
		s.run(t, "reconcile "+file+" --day "+tomorrow.Format(time.DateOnly)+" "+flags, succeeds, texts...)
	}
	reconcile(ledger, "--acquirer main", true, "agreed 5", "differences 0")
	reconcile(ledger, "", false, "main and other", "--acquirer")
	reconcile(ledger, "--acquirer mian", false, "holds no payment")
	reconcile(ledger, "--acquirer main --time-zone America/New_York", false, "of other days 5", "no line is of "+tomorrow.Format(time.DateOnly))
	reconcile("reference,amount\n", "--acquirer main --day 2020-01-01", false, "nothing was compared")
	reconcile(strings.Replace(ledger, "refunded", "approved", 1), "--acquirer main", false, "direction "+dollars.ID+" refunded 250 USD charged 250")
	reconcile(strings.Replace(ledger, "refunded", "\x95\xd4\x95\x69", 1), "--acquirer main --encoding Shift_JIS --status 返品=refunded", true, "agreed 5")
	reconcile(ledger, "--status sold", false, "write it as WORD=charged")
	reconcile(strings.NewReplacer("reversed", "approved", ",1000,", ",1001,").Replace(ledger), "--acquirer main", false,
		first+" amount order-1 confirmed 1000 JPY charged 1001 2", second+" wrongly_charged")
	reconcile("reference,amount\n6.359E+11,1\n", "", false, "statement.csv: line 2: a spreadsheet has rounded")
}
