package config

import "time"

// DefaultAuditKeep is thirteen months and a few days.
const DefaultAuditKeep = 400 * 24 * time.Hour

// Audit holds the settings of the audit trail.
type Audit struct {
	// How long each new record stays: at least `1s`, and 0 is the default. See docs/audit.md#how-long-records-stay.
	Keep time.Duration `yaml:"keep,omitempty"`
}

func (a *Audit) validate() error {
	if a.Keep != 0 && (a.Keep < time.Second || a.Keep > 36500*24*time.Hour) {
		return Invalid("keep", "must lie between 1s and 36500d")
	}
	return nil
}
