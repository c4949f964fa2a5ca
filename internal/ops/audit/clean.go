package audit

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/internal/base/pan"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// The bounds of a record. Even if JSON spells out every byte, it stays within the limit of a value.
const (
	maxText    = 256 // bytes
	maxDetails = 16
	maxChanges = 200
)

// Hidden stands for a secret. Whoever knows only that a secret has changed may note this as its value.
const Hidden = "(hidden)"

var (
	// secretKey matches the path of a setting, or the name of a detail, whose value is a secret.
	secretKey = regexp.MustCompile(`(?i)(^|\.)headers(\.|$)|(secrets?|passwords?|passphrase|credentials?|authorization|(^|[._-])(keys?|token|dsn))(\.\d+)*$`)
	// password matches the ways in which a database's address holds one, other than as a URL does.
	password = regexp.MustCompile(`(?i)(password|pwd)\s*=|^[^\s:/]*:.*@`)
)

// cleaned returns the row within its bounds, and with no secret or card number.
func (r row) cleaned() row {
	for _, field := range []*string{&r.Token, &r.Address, &r.Action, &r.Target, &r.Error, &r.Currency} {
		*field = cleanText(*field)
	}
	if pan.In(strconv.FormatInt(r.Amount, 10)) {
		r.Amount = 0
	}
	details, changes := r.Details, r.Changes
	r.Details, r.Changes, r.ChangesOmitted = map[string]string{}, nil, max(len(changes)-maxChanges, 0)
	for i, name := range slices.Sorted(maps.Keys(details)) {
		if i == maxDetails {
			r.Details["details_omitted"] = strconv.Itoa(len(details) - i)
			break
		}
		r.Details[cleanText(name)] = cleanValue(name, details[name])
	}
	for _, c := range changes[:len(changes)-r.ChangesOmitted] {
		r.Changes = append(r.Changes, api.AuditChange{Key: cleanText(c.Key), Old: cleanValue(c.Key, c.Old), New: cleanValue(c.Key, c.New)})
	}
	return r
}

func cleanValue(key, value string) string {
	switch {
	case value == "":
		return ""
	case secretKey.MatchString(key):
		return Hidden
	case strings.Contains(value, "://"):
		return cleanText(cleanURL(value))
	case password.MatchString(value):
		return Hidden
	default:
		return cleanText(value)
	}
}

// cleanURL hides all that is not plainly a scheme, a host and a path.
func cleanURL(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" && u.Scheme != "file" {
		return Hidden
	}
	plain := (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	switch {
	case strings.ContainsAny(plain, "@=;") || strings.Contains(u.RawQuery+u.Fragment, "@"): // a password may have been cut in two
		return Hidden
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return plain + "?" + Hidden
	default:
		return plain
	}
}

// cleanText masks before its last cut, after which a card number would not be known for one.
func cleanText(text string) string {
	text = strings.ToValidUTF8(pan.Mask(text[:min(len(text), 8*maxText)]), "\uFFFD")
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText-len("…")], "") + "…"
}
