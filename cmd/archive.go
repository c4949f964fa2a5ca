package cmd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/kv/api"
)

func (c *cli) archiveCommand() *cobra.Command {
	return group("archive", "See the continuous archive",
		leaf("status", "Show each shard's lag, gaps and last error, and the span that can be restored", c.archiveStatus),
	)
}

func (c *cli) archiveStatus(ctx context.Context, _ []string) error {
	var status api.ArchiveStatus
	if err := c.get(ctx, route(nil, "archive"), &status); err != nil {
		return err
	}
	if status.URL == "" && !slices.ContainsFunc(status.Shards, func(s api.ArchiveShard) bool { return s.State != api.ArchiveOff }) {
		return c.report(status, "No archive is written. Set archive.url in grid.yaml, and run: paygrid config reload")
	}
	if err := c.report(status, "%s", describeArchive(status)); err != nil || c.wantsJSON() {
		return err
	}
	shards := [][]string{nil, {"SHARD", "LEADER", "STATE", "LAG", "SNAPSHOT", "GAPS"}}
	var notes []string
	for _, s := range status.Shards {
		snapshot := "-"
		if !s.Snapshot.IsZero() {
			snapshot = s.Snapshot.Format(time.RFC3339)
		}
		shards = append(shards, row(s.Shard, s.Leader, s.State, time.Duration(s.LagSeconds*float64(time.Second)).Round(time.Millisecond), snapshot, s.Gaps))
		if s.Error != "" {
			notes = append(notes, fmt.Sprintf("shard %d: %s", s.Shard, s.Error))
		} else if s.LastError != "" {
			notes = append(notes, fmt.Sprintf("shard %d: the last error, at %s: %s", s.Shard, s.LastErrorAt.Format(time.RFC3339), s.LastError))
		}
		if s.Gaps > 0 {
			notes = append(notes, fmt.Sprintf("shard %d: the last gap is from %s to %s", s.Shard, s.GapFrom.Format(time.RFC3339), s.GapUntil.Format(time.RFC3339)))
		}
	}
	if notes != nil {
		shards = append(shards, nil)
	}
	err := writeTable(c.out, shards)
	for _, note := range notes {
		if err == nil {
			_, err = fmt.Fprintln(c.out, printable(note))
		}
	}
	return err
}

func describeArchive(status api.ArchiveStatus) string {
	if status.URL == "" {
		return "This node has no archive.url, and others have."
	}
	text := fmt.Sprintf("%s keeps %s", status.URL, status.Keep)
	switch {
	case status.Error != "":
		text += ". What it can restore is not known: " + status.Error
	case status.Latest.IsZero():
		text += ", and can restore nothing yet"
	default:
		text += fmt.Sprintf(", and can restore from %s to %s", status.Earliest.Format(time.RFC3339Nano), status.Latest.Format(time.RFC3339Nano))
	}
	if status.Short != "" {
		text += ": " + status.Short
	}
	return text
}
