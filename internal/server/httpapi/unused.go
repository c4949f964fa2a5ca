package httpapi

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// conditionHeaders change what a request means, so ignoring one would do what the caller ruled out.
var conditionHeaders = []string{"If-Match", "If-None-Match", "If-Unmodified-Since", "Content-Range"}

// emptyBody is what HTTP libraries send when they have nothing to send.
var emptyBody = regexp.MustCompile(`^\s*(\{\s*\}|null)?\s*$`)

// refuseUnused refuses whatever the request holds that the route would ignore.
func (c *call) refuseUnused(r *route) error {
	if err := c.parseQuery(r.params); err != nil {
		return err
	}
	if err := c.checkHeaders(r); err != nil || r.body != nil || c.request.ContentLength == 0 {
		return err
	}
	unwanted := api.ErrInvalid.With("body: this route takes none, and would ignore what it says; send none, or {}")
	data, err := c.readBody(1<<10, unwanted)
	if err == nil && !emptyBody.Match(api.TrimBOM(data)) {
		return unwanted
	}
	return err
}

// parseQuery refuses a parameter that the route does not know: a mistyped ttl or where would
// otherwise keep an entry for ever, or select every one.
func (c *call) parseQuery(params []param) (err error) {
	if c.request.URL.RawQuery == "" {
		return nil
	}
	if c.query, err = url.ParseQuery(c.request.URL.RawQuery); err != nil {
		return api.ErrInvalid.With("query: %v; percent-encode each value", err)
	}
	for name, values := range c.query {
		i := slices.IndexFunc(params, func(p param) bool { return p.covers(name) && !p.header })
		if i < 0 {
			var known []string
			for _, p := range params {
				if !p.header {
					known = append(known, p.name)
				}
			}
			return api.ErrInvalid.With("%.60s: unknown parameter; this route takes %q", api.MaskDigits(name), known)
		}
		if len(values) > 1 && !params[i].repeat {
			return api.ErrInvalid.With("%.60s: given twice", api.MaskDigits(name))
		}
	}
	return nil
}

// covers lets "metadata.*" stand for every name that starts with "metadata.".
func (p param) covers(name string) bool {
	prefix, family := strings.CutSuffix(p.name, "*")
	return p.name == name || family && strings.HasPrefix(name, prefix)
}

func (c *call) checkHeaders(r *route) error {
	header := c.request.Header
	for _, name := range conditionHeaders {
		onlySaves := name == "If-None-Match" && onlyReads(c.request.Method) // the whole answer is as good
		if header[name] != nil && !onlySaves && !slices.ContainsFunc(r.params, func(p param) bool { return p.header && p.name == name }) {
			return api.ErrInvalid.With("%s: this route does not take the header, and would act whatever it says", name)
		}
	}
	if r.actsAgain && header[idempotencyParam.name] != nil {
		return api.ErrInvalid.With("%s: this route does not take the header, and a repeat would act again", idempotencyParam.name)
	}
	for _, p := range r.params {
		if values := header.Values(p.name); p.header && (len(values) > 1 || slices.Contains(values, "")) {
			return api.ErrInvalid.With("%s: give the header once, with a value", p.name)
		}
	}
	return nil
}
