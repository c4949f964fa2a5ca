package httpapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paygrid/paygrid/internal/base/duration"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Key is an entry's key in JSON, which cannot hold text that is not UTF-8.
type Key struct {
	Key       string `json:"key,omitempty"`
	KeyBase64 string `json:"key_base64,omitempty" doc:"In place of a key that is not UTF-8"`
}

// A Value is stored bytes in JSON.
type Value struct {
	Value       json.RawMessage `json:"value,omitempty" doc:"The JSON value itself"`
	ValueBase64 *string         `json:"value_base64,omitempty" doc:"In place of a value that is not JSON"`
}

// An Entry is a stored entry in JSON.
type Entry struct {
	Key
	Value
	Version   uint64     `json:"version"`
	ExpiresAt *time.Time `json:"expires_at" doc:"Null if there is no deadline"`
}

// A record is an entry to store.
type record struct {
	Key
	Value
	Lifetime
	TagBase64 string `json:"tag_base64,omitempty" doc:"What another protocol keeps beside the value"`
	Version   uint64 `json:"version,omitempty" doc:"Ignored, so that what was read can be stored"`
}

// A Lifetime is what a write says of its entry's deadline. huma describes an embedded
// type only if it is exported.
type Lifetime struct {
	TTL       *string  `json:"ttl,omitempty" doc:"A duration such as 30s, 0 for no deadline, or keep"`
	ExpiresAt nullable `json:"expires_at,omitzero" required:"false" format:"date-time" doc:"Null for no deadline, whatever the map's default"`
	MaxIdle   *string  `json:"max_idle,omitempty" doc:"A duration, or 0 to turn the map's default off"`
}

// A nullable is text for which null and absence differ. An entry that was read with no deadline
// must not get the map's default when it is stored again, and expire.
type nullable struct {
	given bool
	text  *string
}

func (n nullable) MarshalJSON() ([]byte, error) { return json.Marshal(n.text) }

func (n *nullable) UnmarshalJSON(data []byte) error {
	n.given = true
	return json.Unmarshal(data, &n.text)
}

// NewKey returns a key as JSON shows it.
func NewKey(key string) Key {
	if utf8.ValidString(key) {
		return Key{Key: key}
	}
	return Key{KeyBase64: base64.StdEncoding.EncodeToString([]byte(key))}
}

func isJSON(value []byte) bool { return json.Valid(value) && utf8.Valid(value) }

// NewValue returns stored bytes as JSON shows them.
func NewValue(value []byte) Value {
	if isJSON(value) {
		return Value{Value: value}
	}
	return Value{ValueBase64: new(base64.StdEncoding.EncodeToString(value))}
}

var base64Param = param{name: "base64", about: "true gives every value in value_base64, byte for byte; JSON is otherwise compacted"}

// encode moves a JSON value to base64, where the encoder cannot respace it.
func (v *Value) encode() {
	if v.Value != nil {
		*v = Value{ValueBase64: new(base64.StdEncoding.EncodeToString(v.Value))}
	}
}

// Bytes returns the bytes that v stands for.
func (v Value) Bytes() ([]byte, error) {
	switch {
	case (v.Value == nil) == (v.ValueBase64 == nil):
		return nil, api.ErrInvalid.With("value: give one of value and value_base64")
	case v.Value != nil:
		return v.Value, nil
	default:
		return fromBase64("value_base64", *v.ValueBase64)
	}
}

// Text returns the key that k stands for.
func (k Key) Text() (string, error) {
	if k.KeyBase64 == "" {
		return k.Key, nil
	}
	if k.Key != "" {
		return "", api.ErrInvalid.With("key: give one of key and key_base64")
	}
	key, err := fromBase64("key_base64", k.KeyBase64)
	return string(key), err
}

func fromBase64(field, text string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, api.ErrInvalid.With("%s: %v", field, err)
	}
	return data, nil
}

func newEntry(entry *api.Entry) Entry {
	return Entry{NewKey(entry.Key), NewValue(entry.Value), entry.Version, deadlineTime(entry.Deadline)}
}

func deadlineTime(deadline int64) *time.Time {
	if deadline == 0 {
		return nil
	}
	return new(time.Unix(0, deadline).UTC())
}

// put returns the op that stores the record, checked against the stated limits.
func (r *record) put(mapName string) (command.Op, error) {
	key, keyErr := r.Text()
	value, valueErr := r.Bytes()
	tag, tagErr := fromBase64("tag_base64", r.TagBase64)
	op := command.Op{Kind: command.Put, Target: mapName, Key: key, Value: value, Tag: string(tag)}
	if err := cmp.Or(keyErr, api.CheckKey(key), valueErr, tagErr, r.applyTo(&op)); err != nil {
		return op, err
	}
	return op, api.CheckOp(&op)
}

func (l Lifetime) applyTo(op *command.Op) error {
	switch text := l.ExpiresAt.text; {
	case l.TTL != nil && text != nil:
		return api.ErrInvalid.With("ttl: cannot stand beside expires_at; give one of them")
	case text != nil:
		at, err := parseTime(*text)
		if err != nil || at.Year() < 1970 || at.Year() > 2261 {
			return api.ErrInvalid.With("expires_at: expected a time from 1970 to 2261 with its zone, such as 2030-01-31T12:00:00Z, not %.60q", *text)
		}
		op.TTLMode, op.TTL = command.TTLAt, at.UnixNano()
	case l.TTL == nil:
		if l.ExpiresAt.given {
			op.TTLMode = command.TTLNone
		}
	case *l.TTL == "keep":
		op.TTLMode = command.TTLKeep
	default:
		ttl, err := parseDuration("ttl", *l.TTL)
		if err != nil {
			return err
		}
		if op.TTLMode, op.TTL = command.TTLAfter, int64(ttl); ttl == 0 {
			op.TTLMode = command.TTLNone
		}
	}
	if l.MaxIdle == nil {
		return nil
	}
	idle, err := parseDuration("max_idle", *l.MaxIdle)
	op.MaxIdle = cmp.Or(idle, -1)
	return err
}

// parseTime takes RFC 3339, also with the space that SQL and Python write, or Java's zone with no colon.
func parseTime(text string) (time.Time, error) {
	text = strings.Replace(text, " ", "T", 1)
	if at, err := time.Parse("2006-01-02T15:04:05Z0700", text); err == nil {
		return at, nil
	}
	return time.Parse(time.RFC3339, text)
}

func parseDuration(field, text string) (time.Duration, error) {
	d, err := duration.Parse(text)
	if err != nil || d < 0 || d > api.MaxTTL {
		return 0, api.ErrInvalid.With("%s: expected a duration with its unit, such as 30s, from 0 to 100 years, not %.40q", field, text)
	}
	return d, nil
}
