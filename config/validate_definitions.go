package config

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/paygrid/paygrid/internal/kv/predicate"
)

const longest = 100 * 365 * 24 * time.Hour

var validName = regexp.MustCompile(`^[\pL\pN_][\pL\pN\pM_.:$@-]{0,127}$`)

// CheckName refuses what cannot name a map, queue, listener or node.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%.140q is not a name: use up to 128 letters, digits and _ . : $ @ -, starting with a letter, a digit or _", name)
	}
	return nil
}

// Validate returns the first fault, with the path of its key.
func (d *Definitions) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(d.Maps)) {
		m := d.Maps[name]
		if err := cmp.Or(CheckName(strings.Replace(name, "*", "x", 1)), m.validate()); err != nil {
			return under(err, "maps", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Queues)) {
		q := d.Queues[name]
		if err := cmp.Or(CheckName(name), q.validate()); err != nil {
			return under(err, "queues", name)
		}
	}
	return nil
}

func (m *Map) validate() error {
	if m.WhenFull != "" && m.MaxEntries == 0 {
		return Invalid("when_full", "needs max_entries")
	}
	if m.Storage == "disk" && (m.SingleSlot || m.MaxEntries != 0 || len(m.Limits) > 0) {
		return Invalid("storage", "a map on disk is spread over the shards, so it takes no limits, max_entries or single_slot")
	}
	if m.Storage == "disk" && (len(m.Indexes) > 32 || slices.ContainsFunc(m.Indexes, func(i Index) bool { return len(i.Fields) > 16 })) {
		return Invalid("indexes", "a map on disk has at most 32, of at most 16 fields each")
	}
	if len(slices.DeleteFunc(slices.Clone(m.Listeners), func(l Listener) bool { return l.Handler != "hazelcast" })) > 1 {
		return Invalid("listeners", "only one can have the handler hazelcast, since clients acknowledge by key: give it all the events")
	}
	return cmp.Or(
		checkDuration("ttl", m.TTL),
		checkDuration("max_idle", m.MaxIdle),
		under(oneOf(cmp.Or(m.Storage, "memory"), "memory", "disk"), "storage"),
		checkCount("max_entries", m.MaxEntries),
		under(oneOf(cmp.Or(m.WhenFull, "refuse"), "refuse", "evict"), "when_full"),
		each("indexes", m.Indexes, (*Index).validate),
		unique("indexes", m.Indexes, Index.String),
		each("limits", m.Limits, (*Limit).validate),
		unique("limits", m.Limits, Limit.Label),
		each("listeners", m.Listeners, (*Listener).validate),
		unique("listeners", m.Listeners, func(l Listener) string { return l.Name }),
	)
}

func (i *Index) validate() error {
	if len(i.Fields) == 0 {
		return errors.New("needs a field")
	}
	return cmp.Or(
		each("fields", i.Fields, func(field *string) error { return checkPath(*field) }),
		under(oneOf(cmp.Or(i.Type, "hash"), "hash", "sorted"), "type"),
	)
}

func (l *Limit) validate() error {
	if l.By == "" && !l.PerTag && len(l.Overrides) > 0 {
		return Invalid("overrides", "needs by, the field whose values they name")
	}
	if l.By != "" && l.PerTag {
		return Invalid("per_tag", "cannot stand beside by; put the field's value into the key's {braces}")
	}
	if err := cmp.Or(checkOneValue("by", l.By), checkOneValue("sum", l.Sum)); err != nil {
		return err
	}
	for _, value := range slices.Sorted(maps.Keys(l.Overrides)) {
		if err := checkCount(value, l.Overrides[value]); err != nil {
			return under(err, "overrides")
		}
	}
	return cmp.Or(checkCount("max", l.Max), checkWhere(l.Where))
}

func (l *Listener) validate() error {
	if len(l.On) == 0 {
		return Invalid("on", "needs at least one of added, updated, removed, expired and evicted")
	}
	if l.Handler == "" && l.Webhook == "" {
		return errors.New("needs a webhook or a handler")
	}
	return cmp.Or(
		under(CheckName(l.Name), "name"),
		each("on", l.On, func(event *string) error {
			return oneOf(strings.ToLower(*event), "added", "updated", "removed", "expired", "evicted")
		}),
		checkWhere(l.Where),
		l.Delivery.validate(),
	)
}

func (d *Delivery) validate() error {
	if d.Handler != "" && d.Webhook != "" {
		return Invalid("handler", "cannot stand beside a webhook; give one of them")
	}
	if address, err := url.Parse(d.Webhook); d.Webhook != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https") {
		return Invalid("webhook", "expected an http:// or https:// address")
	}
	if d.Secret != "" && d.Webhook == "" {
		return Invalid("secret", "needs a webhook, whose calls it signs")
	}
	if key, ok := strings.CutPrefix(d.Secret, "whsec_"); ok {
		if _, err := base64.StdEncoding.DecodeString(key); err != nil {
			return Invalid("secret", "expected base64 after whsec_")
		}
	}
	if d.Retry.MaxBackoff != 0 && d.Retry.MaxBackoff < d.Retry.Backoff {
		return Invalid("retry.max_backoff", "must not be below backoff")
	}
	return cmp.Or(
		checkDuration("timeout", d.Timeout),
		checkCount("concurrency", d.Concurrency),
		checkCount("batch", d.Batch),
		checkCount("max_pending", d.MaxPending),
		checkDuration("slow_after", d.SlowAfter),
		checkCount("retry.attempts", d.Retry.Attempts),
		checkDuration("retry.backoff", d.Retry.Backoff),
		checkDuration("retry.max_backoff", d.Retry.MaxBackoff),
	)
}

func checkDuration(key string, d time.Duration) error {
	if d < 0 || d > longest {
		return Invalid(key, "must lie between 0 and 100 years")
	}
	return nil
}

func checkCount(key string, n int) error {
	if n < 0 {
		return Invalid(key, "must not be negative")
	}
	return nil
}

func checkPath(field string) error {
	_, err := predicate.ParsePath(field)
	return err
}

func checkOneValue(key, field string) error {
	switch {
	case field == "":
		return nil
	case strings.Contains(strings.ToLower(field), "[any]"):
		return Invalid(key, "must name one value, so [any] cannot be used")
	default:
		return under(checkPath(field), key)
	}
}

func checkWhere(text string) error {
	_, err := predicate.Parse(text)
	return under(err, "where")
}
