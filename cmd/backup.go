package cmd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/backup"
)

const keyFileUsage = "a `file` with a key, 32 bytes in base64, to use in place of the node's security.encryption_key"

const heldAdvice = `Expiry and delivery are held, because old state would reverse payments that were confirmed since.
  1. Replay the confirmations and captures from the callers' records.
  2. See what would fire: paygrid hold show
  3. Let it go on:        paygrid hold resume`

func (c *cli) backupCommand() *cobra.Command {
	var keyFile string
	command := leaf("backup FILE", "Write a backup of the live cluster to a file, or - for standard output", func(ctx context.Context, args []string) error {
		header, err := keyHeader(keyFile)
		if err != nil {
			return err
		}
		if args[0] == "-" && c.wantsJSON() {
			return wrongUsage("--output: standard output takes the backup itself")
		} else if args[0] == "-" && isTerminal(c.out) {
			return wrongUsage("a backup is not text; name a file, or redirect standard output")
		}
		response, err := c.send(ctx, request{method: http.MethodPost, path: route(nil, "cluster", "backup"), header: header})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		source := &meter{Reader: response.Body}
		stop := c.showProgress(func() string { return "backing up: " + size(source.bytes.Load()) })
		info, err := saveBackup(source, args[0], c.out)
		if stop(); err != nil {
			return fmt.Errorf("the backup failed after %s; run it again: %w", size(source.bytes.Load()), err)
		} else if args[0] == "-" {
			return nil
		}
		return c.report(info, "wrote %s to %s: %s", size(source.bytes.Load()), args[0], describeBackup(info))
	})
	command.Long = command.Short + ".\n\nIt holds every write that was acknowledged before it began, and is encrypted if the node has an\n" +
		"encryption key. A file is replaced only by a whole backup."
	command.Flags().StringVar(&keyFile, "key-file", "", keyFileUsage)
	return command
}

// saveBackup checks a backup on its way to a file, or to out for "-".
func saveBackup(source io.Reader, path string, out io.Writer) (info api.BackupInfo, err error) {
	if path == "-" {
		return backup.Check(io.TeeReader(source, out))
	}
	checked, checking := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		var err error
		info, err = backup.Check(io.TeeReader(source, checking))
		checking.CloseWithError(err)
	}()
	err = writeWhole(path, checked)
	checked.Close()
	<-done
	return info, err
}

func describeBackup(info api.BackupInfo) string {
	protection := "not encrypted"
	if info.Encrypted {
		protection = "encrypted"
	}
	return fmt.Sprintf("cluster %s at %s, %d shards, %s", info.ClusterID, info.Taken.Format(time.RFC3339), info.Shards, protection)
}

func keyHeader(path string) (http.Header, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--key-file: %w", err)
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if key, err := base64.StdEncoding.DecodeString(string(text)); err != nil || len(key) != 32 {
		return nil, fmt.Errorf("--key-file: %s must hold only 32 bytes in base64, as from: openssl rand -base64 32", path)
	}
	return http.Header{api.BackupKeyHeader: {string(text)}}, nil
}

func (c *cli) restoreCommand() *cobra.Command {
	var keyFile string
	var onlyCheck, force bool
	var archived archiveFlags
	command := leaf("restore [FILE]", "Load a backup or an archive into a new, running cluster", func(ctx context.Context, args []string) error {
		header, err := keyHeader(keyFile)
		switch err := cmp.Or(archived.validate(args, onlyCheck, keyFile), err); {
		case err != nil:
			return err
		case archived.From != "" && onlyCheck:
			return c.checkArchive(ctx, &archived, header)
		case archived.From != "":
			archived.Force = force
			return c.restoreArchive(ctx, archived.ArchiveRestore, header)
		}
		opened, err := c.open(args[0])
		if err != nil {
			return err
		}
		defer opened.Close()
		file, isFile := opened.(*os.File)
		if !onlyCheck && (!isFile || rewind(file) != nil) {
			return wrongUsage("restore reads a backup twice, so that a damaged one changes nothing: save it to a file first")
		}
		source := &meter{Reader: opened}
		stop := c.showProgress(func() string { return "checking: " + size(source.bytes.Load()) })
		info, err := backup.Check(source)
		if stop(); err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		} else if onlyCheck {
			return c.report(info, "%s is whole: %s", args[0], describeBackup(info))
		}

		var query url.Values
		if force {
			query = url.Values{"force": {"true"}}
		}
		var restored api.Restored
		upload := &meter{Reader: file}
		stop = c.showProgress(func() string { return "restoring: " + size(upload.bytes.Load()) + " of " + size(source.bytes.Load()) })
		if err = rewind(file); err == nil {
			err = c.exchange(ctx, request{method: http.MethodPost, path: route(query, "cluster", "restore"), header: header, body: upload}, &restored)
		}
		if stop(); err != nil {
			return err
		}
		err = c.report(restored, "restored %d entries, %d waiting events and tasks and %d dead letters from %s",
			restored.Entries, restored.Waiting, restored.Dead, describeBackup(info))
		c.sayLines(heldAdvice)
		return err
	})
	command.Long = command.Short + ", which may have another number of shards.\n\n" +
		"The whole file, or all that is needed of the archive, is checked first. If the restore is interrupted, the\n" +
		"cluster serves no data until it is run again. An archive is read by the node, with the credentials in its\n" +
		"archive section. With --follow the cluster stays a standby until: paygrid cluster promote\n\n" + heldAdvice
	flags := command.Flags()
	flags.StringVar(&keyFile, "key-file", "", keyFileUsage)
	flags.BoolVar(&onlyCheck, "check", false, "only check that the file or archive is whole, which needs no cluster and no key")
	flags.BoolVar(&force, "force", false, "lay the backup over a cluster that has data; its entries replace those with the same keys. With --follow, drop that data")
	command.MarkFlagsMutuallyExclusive("check", "force")
	archived.add(command)
	return command
}

func rewind(file *os.File) error {
	_, err := file.Seek(0, io.SeekStart)
	return err
}

func (c *cli) sayLines(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		c.say("%s", line)
	}
}
