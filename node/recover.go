package node

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/paygrid/paygrid/internal/kv/disk"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/shard"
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
	maps := disk.New()
	options.Annex = maps
	shards := shard.NewSet(shard.Options{Disk: maps, Logger: options.Logger, Fatal: func(err error) { halted = err }})
	err = cluster.Recover(options, shards, survivors, func(stored []byte) ([]byte, error) {
		definitions, err := catalog.Decode(0, stored)
		if err != nil {
			return nil, err
		}
		definitions.Rewound(time.Now())
		return definitions.Encode(), nil
	})
	return cmp.Or(halted, err)
}
