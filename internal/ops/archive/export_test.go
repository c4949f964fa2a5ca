package archive

import (
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
)

// UseTestRules makes the writers of this process small and quick, and lets a test stand between them and their buckets.
func UseTestRules(open func(config.Archive) (bucket.Bucket, error)) {
	defaultRules = rules{Open: open, BacklogBytes: 1 << 20, LogBytes: 512 << 10, Pace: 5 * time.Millisecond, Grace: 3 * time.Second}
}
