// Package duration owns the durations that users type.
package duration

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var withDays = regexp.MustCompile(`^([-+]?)([0-9]*\.?[0-9]+)d([0-9.].*)?$`)

// Parse is time.ParseDuration with a first unit "d" of 24 hours, as in 400d and 1d12h.
func Parse(text string) (time.Duration, error) {
	if !strings.Contains(text, "d") {
		return time.ParseDuration(text)
	}
	if parts := withDays.FindStringSubmatch(text); parts != nil {
		// The library adds repeated units up exactly, and notices an overflow.
		if d, err := time.ParseDuration(parts[1] + strings.Repeat(parts[2]+"h", 24) + parts[3]); err == nil {
			return d, nil
		}
	}
	return 0, fmt.Errorf("invalid duration %.40q", text)
}
