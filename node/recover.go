package node

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/disk"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/ops/audit"
)

// Recover rewrites a stopped node's data folder so that the named survivors, or else this node alone,
// are the whole cluster. It is for a quorum that is lost for good, and acknowledged writes may be lost.
// Run it on every survivor with the same names. They start with expiry and delivery held.
func Recover(c config.Config, survivors []string, logger *slog.Logger) error {
	certificates, err := loadTLS(c.Security.TLS)
	if err != nil {
		return err
	}
	options, err := clusterOptions(&c, certificates)
	if err != nil {
		return err
	}
	options.Logger = cmp.Or(logger, slog.Default())
	var halted error
	record := func(error) error { return nil }
	maps := disk.New()
	options.Annex = maps
	shards := shard.NewSet(shard.Options{Disk: maps, Logger: options.Logger, Fatal: func(err error) { halted = err }})
	err = cluster.Recover(options, shards, survivors, func(stored []byte) ([]byte, error) {
		definitions, err := catalog.Decode(0, stored)
		if err != nil {
			return nil, err
		}
		// Here the folder is known to be a stopped node's, and the recovery has yet to take effect.
		if definitions.Format >= format.V2 {
			end, err := audit.BeginOffline(c.Node.DataDir, c.Audit.Keep, api.AuditRecord{
				Action: "cluster.recover", Target: "cluster", Details: map[string]string{"survivors": cmp.Or(strings.Join(survivors, ", "), "this node alone")},
			})
			if err != nil {
				return nil, fmt.Errorf("recording the recovery: %w; mend that, and run it again", err)
			}
			record = end
		}
		definitions.Rewound(time.Now())
		return definitions.Encode(), nil
	})
	err = cmp.Or(halted, err)
	if cause := record(err); cause != nil {
		options.Logger.Warn("the audit record of this recovery keeps the outcome unknown", "cause", cause)
	}
	return err
}
