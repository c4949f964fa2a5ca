package cardpay

import (
	"reflect"
	"slices"
	"strings"
)

// foldCase lets the words of an acquirer's settings be typed in any letter case.
func (s *settings) foldCase(a *acquirerSettings) {
	for _, word := range []*string{&a.ISO.Encoding, &a.ISO.Bitmap, &a.ISO.BCDPadding, &a.ISO.LengthHeader, &a.ISO.Release} {
		*word = strings.ToLower(*word)
	}
	for i, ability := range a.ISO.Lacks {
		a.ISO.Lacks[i] = strings.ToLower(ability)
	}
	for i, name := range a.Unchecked {
		a.Unchecked[i] = strings.ToLower(name)
	}
	if s.protocols[a.Protocol] != nil {
		return
	}
	a.Protocol = strings.ToLower(a.Protocol)
	for own := range s.protocols {
		if strings.EqualFold(own, a.Protocol) {
			a.Protocol = own
		}
	}
}

// unusedKey returns a key that is set and that the acquirer's protocol does not read, or "".
func (s *settings) unusedKey(a *acquirerSettings) string {
	protocol := a.Protocol
	if s.protocols[protocol] != nil {
		protocol = "own"
	}
	for _, key := range []struct {
		name    string // "" if it is not set
		readers []string
	}{
		{nameIf("address", a.Address != ""), []string{"iso8583", "http", "own"}},
		{nameIf("tls", a.TLS != nil), []string{"iso8583", "http"}},
		{nameIf("headers", len(a.Headers) > 0), []string{"http"}},
		{nameIf("simulate", a.Simulate != simulation{}), []string{"simulated"}},
		{nameIf("options", len(a.Options) > 0), []string{"own"}},
		{nameIf("unchecked", len(a.Unchecked) > 0), []string{"iso8583", "http", "simulated"}},
		{firstKeySet(reflect.ValueOf(a.ISO)), []string{"iso8583", "simulated"}},
	} {
		if key.name != "" && !slices.Contains(key.readers, protocol) {
			return key.name
		}
	}
	return ""
}

func nameIf(name string, set bool) string {
	if !set {
		return ""
	}
	return name
}

// firstKeySet returns the YAML key of a struct's first field that is not zero, or "".
func firstKeySet(settings reflect.Value) string {
	for field, value := range settings.Fields() {
		if value.IsZero() {
			continue
		}
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" {
			return name
		}
		return firstKeySet(value) // inline
	}
	return ""
}
