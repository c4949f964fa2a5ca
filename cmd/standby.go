package cmd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive"
	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
)

// standbyStall is how long a new standby may fail to load before the command that made it says so.
const standbyStall = 10 * time.Second

const followAdvice = `Its plugins hang up, and call nobody until then. If they had signed on to an acquirer, check the primary's links.
If its nodes lack the primary's plugins section, add that and restart them, or it will reverse nothing once promoted.
A new cluster that is started with paygrid serve --standby needs neither step.`

// archiveFlags are those that turn restore from a file to an archive.
type archiveFlags struct {
	api.ArchiveRestore
	config string
}

func (f *archiveFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.From, "from", "", "the `URL` of an archive: file:///folder on the node, or s3://bucket/prefix")
	flags.Var(checked(func(text string) (err error) {
		if f.To, err = time.Parse(time.RFC3339Nano, text); err != nil || f.To.IsZero() {
			return errors.New("expected an RFC 3339 time with its zone, such as 2026-03-01T09:30:00+09:00")
		}
		return nil
	}), "to", "restore the archive as of this RFC 3339 `time` (default its last write)")
	flags.BoolVar(&f.Follow, "follow", false, "keep following the archive, as a standby that serves reads")
	flags.StringVar(&f.config, "config", "", "with --check, the `file` that has the archive's credentials and keys (PAYGRID_CONFIG; default "+defaultConfig+")")
	command.MarkFlagsMutuallyExclusive("check", "follow", "to")
	command.MarkFlagsMutuallyExclusive("follow", "key-file")
}

func (f *archiveFlags) validate(args []string, onlyCheck bool, keyFile string) error {
	switch {
	case f.From != "" && len(args) > 0:
		return wrongUsage("give either a backup's FILE or an archive with --from")
	case f.From == "" && (f.Follow || !f.To.IsZero() || f.config != ""):
		return wrongUsage("--to, --follow and --config are for an archive: give it with --from")
	case f.From == "" && len(args) == 0:
		return wrongUsage("FILE is missing; for an archive, give --from")
	case f.From == "" && onlyCheck && keyFile != "":
		return wrongUsage("--key-file: the check of a backup needs no key")
	case f.config != "" && !onlyCheck:
		return wrongUsage("--config is only for --check: a restore uses the credentials in the node's own file")
	}
	return nil
}

func (c *cli) restoreArchive(ctx context.Context, wanted api.ArchiveRestore, header http.Header) error {
	body, _ := json.Marshal(wanted) // plain data always encodes
	var restored api.Restored
	if err := c.connect(); err != nil { // before two goroutines would
		return err
	}
	stop := c.showProgress(func() string {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		var progress api.RestoreProgress
		_ = c.get(ctx, route(nil, "node", "replay"), &progress) // the restore's own answer tells of a failure
		return describeProgress(progress)
	})
	err := c.exchange(ctx, request{method: http.MethodPost, path: route(nil, "cluster", "replay"), header: header, body: bytes.NewReader(body)}, &restored)
	if stop(); err != nil {
		return err
	} else if wanted.Follow {
		return c.awaitStandby(ctx)
	}
	at := restored.Backup.Taken
	err = c.report(restored, "restored cluster %s as of %s; there are now %d entries, %d waiting events and tasks and %d dead letters",
		restored.Backup.ClusterID, at.Format(time.RFC3339Nano), restored.Entries, restored.Waiting, restored.Dead)
	if at.Before(wanted.To) {
		c.say("That is the archive's last write. It has nothing from then until %s.", wanted.To.UTC().Format(time.RFC3339Nano))
	}
	c.sayHeld(restored.Oldest)
	return err
}

func (c *cli) sayHeld(oldest time.Time) {
	if !oldest.IsZero() {
		c.say("Replay from some minutes before %s: the last write of one shard is that old.", oldest.Format(time.RFC3339Nano))
	}
	c.sayLines(heldAdvice)
}

func describeProgress(p api.RestoreProgress) string {
	if p.Stage == "" {
		return "looking through the archive"
	}
	return fmt.Sprintf("%s: %s of %s", p.Stage, size(p.Bytes), size(p.TotalBytes))
}

func (c *cli) awaitStandby(ctx context.Context) error {
	const goesOn = "the cluster is a standby and keeps trying, as paygrid status shows"
	var last api.StandbyStatus
	fine := time.Now()
	err := c.awaitCluster(ctx, goesOn, func(status api.ClusterStatus, _ time.Duration) (string, bool, error) {
		if last = *cmp.Or(status.Standby, &api.StandbyStatus{Loading: true, Error: "the cluster is not a standby"}); last.Error == "" {
			fine = time.Now()
		} else if time.Since(fine) > standbyStall {
			return "", false, fmt.Errorf("%s; %s", last.Error, goesOn)
		}
		return describeProgress(last.Progress), !last.Loading && last.Error == "", nil
	})
	if err != nil {
		return err
	}
	err = c.report(last, "%s It serves reads until: paygrid cluster promote", describeStandby(&last))
	c.sayLines(followAdvice)
	return err
}

func describeStandby(s *api.StandbyStatus) string {
	text := "Standby of " + s.From
	if s.Loading {
		text += ", which serves no reads yet (" + describeProgress(s.Progress) + ")"
	} else if s.BehindSeconds != nil {
		text += fmt.Sprintf(", %v behind", time.Duration(*s.BehindSeconds*float64(time.Second)).Round(100*time.Millisecond))
	}
	if !s.LastWrite.IsZero() {
		text += "; its last write is of " + s.LastWrite.Format(time.RFC3339)
	}
	if s.Error != "" {
		text += ". It does not keep up: " + s.Error
	}
	return text + "."
}

func (c *cli) promoteCommand() *cobra.Command {
	var force bool
	command := leaf("promote", "Make a standby the primary, in the hold", func(ctx context.Context, _ []string) error {
		var query url.Values
		if force {
			query = url.Values{"force": {"true"}}
		}
		var promoted api.Promoted
		stop := c.showWaiting("marking the archive and loading the rest of it")
		err := c.exchange(ctx, request{method: http.MethodPost, path: route(query, "cluster", "promote")}, &promoted)
		if stop(); err != nil {
			return err
		}
		err = c.report(promoted, "this cluster is the primary, with the writes up to %s", promoted.LastWrite.Format(time.RFC3339Nano))
		if promoted.Incomplete != "" {
			c.say("The archive may have later ones: %s", promoted.Incomplete)
		}
		if !promoted.Marked {
			c.say("The archive is NOT marked, so an old primary that still runs would not learn of this.")
		}
		c.sayHeld(promoted.Oldest)
		return err
	})
	command.Long = command.Short + ".\n\nStop the old primary first. The mark that this leaves in the archive stops only its writing there: it would\n" +
		"go on taking payments, and each cluster would reverse those that were confirmed on the other.\n\n" + heldAdvice
	command.Flags().BoolVar(&force, "force", false, "go on with what the standby has if the archive cannot be marked or read to its end, or its plugins are too old")
	return command
}

// checkArchive reads every object from this machine.
func (c *cli) checkArchive(ctx context.Context, f *archiveFlags, header http.Header) error {
	named := cmp.Or(f.config, c.getenv("PAYGRID_CONFIG"))
	file, err := config.Load(cmp.Or(named, defaultConfig))
	if err != nil && (named != "" || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	var keys [][]byte
	for _, text := range append([]string{header.Get(api.BackupKeyHeader), file.Security.EncryptionKey}, file.Security.OldEncryptionKeys...) {
		if key, _ := base64.StdEncoding.DecodeString(text); len(key) > 0 { // each was checked as it was read
			keys = append(keys, key)
		}
	}
	file.Archive.URL = f.From
	place, err := bucket.Open(file.Archive)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	stop := c.showWaiting("checking")
	var report archive.Report
	a, err := archive.Open(ctx, place, keys)
	if err == nil {
		report, err = a.Check(ctx)
	}
	if stop(); err != nil {
		return fmt.Errorf("%s: %w", f.From, err)
	}
	return c.reportCheck(f.From, &report)
}

func (c *cli) reportCheck(from string, report *archive.Report) error {
	span := "no time can be restored"
	if !report.Latest.IsZero() {
		span = fmt.Sprintf("it restores from %s to %s", report.Earliest.Format(time.RFC3339Nano), report.Latest.Format(time.RFC3339Nano))
	}
	err := c.report(report, "%s has %d objects of cluster %s, %s; %s", from, report.Objects, report.ClusterID, size(report.Bytes), span)
	for _, gap := range report.Gaps {
		c.say("Gap: shard %d cannot be restored from %s until its first snapshot after %s", gap.Shard, gap.From.Format(time.RFC3339Nano), gap.Until.Format(time.RFC3339Nano))
	}
	for _, damage := range report.Damage {
		c.say("Damage: %s %s", damage.Object, damage.Problem)
	}
	if len(report.LackingKeys) > 0 {
		c.say("Only checksums were checked under the keys %s; give those with --config or --key-file to check the content too.", joined(report.LackingKeys))
	}
	switch {
	case err != nil:
		return err
	case len(report.Damage) > 0:
		return fmt.Errorf("objects that are missing or damaged: %d; %s", len(report.Damage), span)
	case report.Short != "" || report.Latest.IsZero():
		return fmt.Errorf("the last write cannot be restored: %s", cmp.Or(report.Short, span))
	}
	return nil
}
