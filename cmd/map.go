package cmd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/base/duration"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/httpapi"
)

func (c *cli) mapCommand() *cobra.Command {
	list := leaf("list", "List the maps", func(ctx context.Context, _ []string) error { return c.mapStats(ctx, "") })
	stats := leaf("stats [MAP]", "Show a map's size, deadlines and indexes", func(ctx context.Context, args []string) error {
		return c.mapStats(ctx, optional(args, 0))
	})
	named := []*cobra.Command{
		stats, c.getCommand(), c.putCommand(), c.removeCommand(), c.countCommand(), c.queryCommand(),
		c.aggregateCommand(), c.explainCommand(), c.exportCommand(), c.importCommand(),
	}
	completing(c.mapNames, named...)
	return group("map", "Read, write and query maps", append(named, list)...)
}

func (c *cli) mapStats(ctx context.Context, name string) error {
	all := httpapi.Maps{}
	path, answer := route(nil, "maps"), any(&all)
	if name != "" {
		all.Maps = make([]api.MapStats, 1)
		path, answer = route(nil, "maps", name), &all.Maps[0]
	}
	if err := c.get(ctx, path, answer); err != nil {
		return err
	}
	table := [][]string{{"MAP", "ENTRIES", "SIZE", "EXPIRING", "OVERDUE", "SLOTS", "PLUGIN", "INDEXES", "DISK"}}
	for _, m := range all.Maps {
		slots, disk := "all", "-"
		if m.Storage == "disk" || m.DiskBytes > 0 {
			disk = size(m.DiskBytes)
		}
		if m.SingleSlot {
			slots = "one"
		}
		table = append(table, row(m.Name, m.Entries, size(m.Bytes), m.Expiring, m.Overdue, slots, orDash(m.Plugin), joined(m.Indexes), disk))
	}
	return c.Print(answer, table)
}

func (c *cli) getCommand() *cobra.Command {
	return leaf("get MAP KEY", "Print a value, byte for byte unless to a terminal", func(ctx context.Context, args []string) error {
		value, header, err := c.fetch(ctx, request{method: http.MethodGet, path: route(nil, "maps", args[0], "entries", args[1])})
		switch {
		case err != nil:
			return err
		case c.wantsJSON():
			entry := describedEntry(args[1], header)
			entry.Value = httpapi.NewValue(value)
			return c.Print(entry, nil)
		case isTerminal(c.out):
			var lines [][]string
			for line := range strings.Lines(string(value)) {
				lines = append(lines, row(strings.TrimSuffix(line, "\n")))
			}
			return writeTable(c.out, lines)
		default:
			_, err := c.out.Write(value)
			return err
		}
	})
}

// describedEntry returns what an answer's headers say of an entry.
func describedEntry(key string, header http.Header) httpapi.Entry {
	entry := httpapi.Entry{Key: httpapi.NewKey(key)}
	entry.Version, _ = strconv.ParseUint(strings.Trim(header.Get("ETag"), `"`), 10, 64) // the node wrote it
	if at, err := time.Parse(time.RFC3339, header.Get(httpapi.ExpiresHeader)); err == nil {
		entry.ExpiresAt = &at
	}
	return entry
}

// conditions are the flags that guard a write of one entry.
type conditions struct {
	command        *cobra.Command
	absent         bool
	version        uint64
	idempotencyKey string
}

func (w *conditions) addTo(command *cobra.Command) {
	w.command = command
	command.Flags().Uint64Var(&w.version, "if-version", 0, "only if the entry has this `version`")
	command.Flags().StringVar(&w.idempotencyKey, "idempotency-key", "", "a repeat with the same `key` gets the first answer")
}

func (w *conditions) header() http.Header {
	header := http.Header{}
	if w.absent {
		header.Set("If-None-Match", "*")
	}
	if w.command.Flags().Changed("if-version") {
		header.Set("If-Match", fmt.Sprintf(`"%d"`, w.version))
	}
	if w.idempotencyKey != "" {
		header.Set("Idempotency-Key", w.idempotencyKey)
	}
	return header
}

func (c *cli) putCommand() *cobra.Command {
	var guard conditions
	var file string
	query := url.Values{}
	command := leaf("put MAP KEY [VALUE]", "Store a value", func(ctx context.Context, args []string) error {
		if (len(args) == 3) == (file != "") {
			return wrongUsage("give either VALUE or --file")
		}
		value := []byte(optional(args, 2))
		if file != "" {
			source, err := c.open(file)
			if err != nil {
				return err
			}
			defer source.Close()
			if value, err = io.ReadAll(io.LimitReader(source, api.MaxValue+1)); err != nil { // one byte more is refused
				return err
			}
		}
		_, header, err := c.fetch(ctx, request{http.MethodPut, route(query, "maps", args[0], "entries", args[1]), guard.header(), bytes.NewReader(value)})
		if err != nil {
			return err
		}
		entry := describedEntry(args[1], header)
		if entry.ExpiresAt == nil {
			return c.report(entry, "stored, version %d", entry.Version)
		}
		return c.report(entry, "stored, version %d, expires at %s", entry.Version, timeCell(entry.ExpiresAt))
	})
	command.Example = `  paygrid map put pending tx1 '{"merchant":"M1","amount":1200}' --ttl 30s` + "\n" +
		"  paygrid map put balances M1 -- -500"
	durationFlag := func(name string) checked {
		return func(text string) error {
			if d, err := duration.Parse(text); (err != nil || d < 0) && (name != "ttl" || text != "keep") {
				return fmt.Errorf("expected a duration with its unit, such as 30s")
			}
			query.Set(name, text)
			return nil
		}
	}
	flags := command.Flags()
	flags.Var(durationFlag("ttl"), "ttl", "a `duration` such as 30s, 0 for no deadline, or keep (default the map's)")
	flags.Var(durationFlag("max_idle"), "max-idle", "expire the entry once it has gone unused for this `duration`")
	flags.StringVar(&file, "file", "", "take the value from this `file`, or - for standard input")
	flags.BoolVar(&guard.absent, "if-absent", false, "only if the key has no entry")
	guard.addTo(command)
	command.MarkFlagsMutuallyExclusive("if-absent", "if-version")
	return command
}

// open opens a file to read, or standard input for "-".
func (c *cli) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(c.in), nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not a file", path)
	}
	return os.Open(path)
}

func (c *cli) removeCommand() *cobra.Command {
	var guard conditions
	var selected selection
	var all bool
	command := leaf("rm MAP [KEY]", "Remove one entry, those that --where selects, or --all", func(ctx context.Context, args []string) error {
		query, err := selected.query("")
		key := optional(args, 1)
		switch {
		case err != nil:
			return err
		case key != "" && len(query) == 0 && !all:
			if _, _, err := c.fetch(ctx, request{http.MethodDelete, route(nil, "maps", args[0], "entries", key), guard.header(), nil}); err != nil {
				return err
			}
			return c.report(httpapi.Removal{Removed: 1}, "removed 1")
		case len(args) > 1 || all == (len(query) > 0):
			return wrongUsage("give one of KEY, --where and --all")
		case len(guard.header()) > 0:
			return wrongUsage("--if-version and --idempotency-key need a KEY")
		case all:
			query.Set("all", "true")
		}
		var answer httpapi.Removal
		stop := c.showWaiting("removing")
		err = c.exchange(ctx, request{method: http.MethodDelete, path: route(query, "maps", args[0], "entries")}, &answer)
		if stop(); err != nil {
			return err
		}
		return c.report(answer, "removed %d", answer.Removed)
	})
	command.Flags().BoolVar(&all, "all", false, "remove every entry")
	selected.addTo(command)
	guard.addTo(command)
	return command
}
