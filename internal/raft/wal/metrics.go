package wal

import "github.com/paygrid/paygrid/internal/telemetry/metric"

var (
	syncSeconds = metric.Seconds("paygrid_storage_sync_seconds", "Time taken to write and sync one commit, which all raft groups share.")
	diskFree    = metric.Gauge("paygrid_storage_free_bytes", "Free space on the data folder's disk. The node stops below 256 MiB.")
	diskSize    = metric.Gauge("paygrid_storage_size_bytes", "Size of the data folder's disk.")
)

// Report adds the store's metrics to a scrape.
func (s *Store) Report(to metric.Scrape) {
	s.syncs.Collect(to)
	if free, size := s.Disk(); size > 0 {
		diskFree.Report(to, float64(free))
		diskSize.Report(to, float64(size))
	}
}
