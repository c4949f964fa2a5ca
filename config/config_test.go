package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

const example = `cluster: {shards: 4}
node:
  data_dir: d
  memory_budget: 2MiB
maps:
  pending:
    ttl: 0d30s
    indexes: [merchant, [a, b], {fields: [amount], type: sorted}]
    listeners:
      - name: reverse
        on: [expired]
        webhook: http://127.0.0.1:9000/expired
        retry: {attempts: 0, backoff: 200ms, max_backoff: 30s}
  inflight:
    ttl: 0
    limits:
      - {by: merchant, max: 100, overrides: {M001: 500, 0042: 1}}
  plain:
`

func parse(t *testing.T, text string) Config {
	t.Helper()
	c, err := Parse("grid.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAFileIsReadOverTheDefaults(t *testing.T) {
	c := parse(t, example)
	pending := c.Maps["pending"]
	_, plain := c.Maps["plain"]
	if c.Cluster.Shards != 4 || c.Cluster.Replicas != 3 || c.Node.MemoryBudget != 2<<20 || pending.TTL != 30*time.Second || !plain ||
		pending.Indexes[1].String() != "hash(a, b)" || pending.Listeners[0].Retry.Backoff != 200*time.Millisecond ||
		c.Maps["inflight"].Limits[0].Overrides["0042"] != 1 {
		t.Fatalf("got %+v", c)
	}
	for _, empty := range []string{"", "# nothing\n", "---\n", "maps:\n"} {
		if got := parse(t, empty); !reflect.DeepEqual(got, Default()) {
			t.Errorf("%q gave %+v", empty, got)
		}
	}
}

func TestAFileWorksAsPeopleSaveIt(t *testing.T) {
	want := parse(t, example)
	shown, err := yaml.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + example,
		"CRLF":             strings.ReplaceAll(example, "\n", "\r\n"),
		"blank lines":      strings.ReplaceAll(example, "\n", "\n\n"),
		"keys like flags":  strings.ReplaceAll(example, "data_dir", "Data-Dir"),
		"a lone list item": strings.ReplaceAll(example, "[expired]", "expired"),
		"a closing ---":    example + "---\n",
		"capitals":         strings.ReplaceAll(example, "sorted", "SORTED"),
		"written by us":    string(shown),
	} {
		if got := parse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAFaultIsGivenWithItsLineAndCause(t *testing.T) {
	t.Setenv("PAYGRID_TEST_EMPTY", "")
	for text, want := range map[string]string{
		"node:\n  naem: a":                                             `grid.yaml:2: node: unknown key "naem"`,
		"maps:\n  m:\n    ttl: 30":                                     `grid.yaml:3: maps.m.ttl: expected a duration with its unit, such as 30s, not "30"`,
		"maps:\n  m:\n    ttl: -1s":                                    `grid.yaml:3: maps.m.ttl: must lie between`,
		"cluster:\n\n  shards: 257":                                    `grid.yaml:3: cluster.shards: must be auto, or lie between 1 and 256`,
		"cluster: {shards: 0}":                                         `grid.yaml:1: cluster.shards: expected auto or a whole number above 0, not "0"`,
		"cluster: {shards: many}":                                      `grid.yaml:1: cluster.shards: expected auto or a whole number above 0, not "many"`,
		"cluster: {shards: 1.5}":                                       `grid.yaml:1: cluster.shards: expected a whole number`,
		"maps:\n  m:\n    limits:\n    - by: a":                        `grid.yaml:4: maps.m.limits.0: max is missing`,
		"maps:\n  m:\n    limits:\n    - {max: 1, where: 'a='}":        `grid.yaml:4: maps.m.limits.0.where: `,
		"maps:\n  m: {}\n  m: {}":                                      `grid.yaml:3: maps: key "m" is given twice`,
		"maps:\n  a b: {}":                                             `grid.yaml:2: maps.a b: "a b" is not a name`,
		"maps: [a]":                                                    `grid.yaml:1: maps: expected keys and values`,
		"node:\n  name: ${PAYGRID_TEST_UNSET}":                         `grid.yaml:2: node.name: the environment variable PAYGRID_TEST_UNSET is not set`,
		"maps:\n  m:\n    limits:\n    - max:":                         `grid.yaml:4: maps.m.limits.0.max: has no value`,
		"maps: {m: {limits: [{max: 1, sum: 'a[any]'}]}}":               `maps.m.limits.0.sum: must name one value`,
		"maps: {m: {limits: [{max: 1, by: a, per_tag: true}]}}":        `maps.m.limits.0.per_tag: cannot stand beside by`,
		"maps:\n  m:\n    limits:\n    - max: null":                    `grid.yaml:4: maps.m.limits.0.max: has no value`,
		"maps:\n  m:\n    limits:\n    -\n":                            `grid.yaml:4: maps.m.limits.0: has no value`,
		"maps:\n  m:\n    limits:\n    - max: 010":                     `grid.yaml:4: maps.m.limits.0.max: 010 begins with 0`,
		"maps:\n  m:\n    limits: {by: a, max: 1, overrides: {M1: ~}}": `grid.yaml:3: maps.m.limits.0.overrides.M1: has no value`,
		"maps:\n  m:\n    ttl:\n    max_idle: 1s":                      `grid.yaml:3: maps.m.ttl: has no value; expected a duration`,
		"maps:\n  m:\n    max_entries: ${PAYGRID_TEST_EMPTY}":          `grid.yaml:3: maps.m.max_entries: ${PAYGRID_TEST_EMPTY} is empty`,
		"node: {}\n# \x8c\x88\x8d\xcf\n":                               `grid.yaml:2: this line is not UTF-8`,
		"node: {}\n\n\x1a":                                             `grid.yaml:3: this line has the control character U+001A`,
		"node: {}\n---\n---\nmaps: {}":                                 `grid.yaml:3: a second YAML document`,
		"queues:\n  q: {secret: s}":                                    `grid.yaml:2: queues.q.secret: needs a webhook`,
		"security:\n  tokens:\n  - {name: a, role: READ, secret: same-0123456789ab, maps: }": `grid.yaml:3: security.tokens.0: its maps, queues and plugins are empty`,
		"```yaml\nnode: {}\n```":           `line 1 has a Markdown fence`,
		"node:\n\tname: a":                 `grid.yaml: yaml: line 2`,
		"maps:\n  m:\n\tttl: 1s":           `line 3 has a tab`,
		"node:\n  name:\u3000a\n  zone: b": `line 2 has a tab, or a no-break or full-width space`,
		"node: {}\n---\nmaps: {}":          `a second YAML document`,
		"node: &n {<<: *n}":                `grid.yaml:1: `,
		"maps:\n  m:\n    listeners:\n    - {name: l, handler: h,\n       on: [gone]}": `grid.yaml:5: maps.m.listeners.0.on.0: expected one of`,

		"security: {old_encryption_keys: [a]}":                                                    `security.old_encryption_keys: needs encryption_key`,
		"security: {gossip_key: " + strings.Repeat("A", 43) + "=, accepted_gossip_keys: [short]}": `security.accepted_gossip_keys.0: expected 32 bytes`,

		"security:\n  tokens:\n  - {name: a, role: read, secret: same-0123456789ab}\n  - {name: b, role: admin, secret: same-0123456789ab}": `grid.yaml:4: security.tokens.1.secret: is also that of token a`,
	} {
		if _, err := Parse("grid.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAFileCostsNoMoreThanItsSizeSuggests(t *testing.T) {
	var nested strings.Builder
	for level := range 200 {
		fmt.Fprintf(&nested, ", &a%d {<<: *a%d, <<: *a%[2]d}", level+1, level)
	}
	for text, want := range map[string]string{
		"plugins: {p: [&a0 {}" + nested.String() + "]}":                                                    "4 MiB",
		"maps: {m: {indexes: [&a " + strings.Repeat("x", 100_000) + strings.Repeat(", *a", 10_000) + "]}}": "4 MiB",
		"node: {name: {" + strings.Repeat("a,", 100_000) + "}}":                                            "expected text",
	} {
		if _, err := ParseDefinitions("body", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %.200v, want %s", text, err, want)
		}
	}
	if c := parse(t, "maps:\n  a: &m {ttl: 1s, max_entries: 007}\n  b: {<<: *m, max_idle: null}"); c.Maps["b"].MaxEntries != 7 {
		t.Errorf("got %+v", c.Maps)
	}
}

type pluginSettings struct {
	Key   string `yaml:"key"`
	Count int    `yaml:"count"`
}

func (s *pluginSettings) Validate() error {
	if s.Count > 3 {
		return Invalid("count", "too many")
	}
	return nil
}

func TestAPluginsSectionKeepsItsLinesAndVariables(t *testing.T) {
	t.Setenv("PAYGRID_TEST_KEY", "a: b\nc")
	t.Setenv("PAYGRID_TEST_COUNT", "4")
	c := parse(t, "plugins:\n  p:\n    key: ${PAYGRID_TEST_KEY}\n    count: ${PAYGRID_TEST_COUNT}\n  empty:\n")
	var settings pluginSettings
	err := c.Plugins["p"].Decode(&settings)
	if settings.Key != "a: b\nc" || err == nil || err.Error() != "grid.yaml:4: plugins.p.count: too many" {
		t.Errorf("got %+v, %v", settings, err)
	}
	if !c.Plugins["empty"].Present() || c.Plugins["absent"].Present() {
		t.Error("Present is wrong")
	}
}

func TestDefinitionsFromElsewhereCannotReadTheEnvironment(t *testing.T) {
	t.Setenv("PAYGRID_TEST_KEY", "secret")
	got, err := ParseDefinitions("body", []byte(`{"queues": {"q": {"handler": "${PAYGRID_TEST_KEY}"}}}`))
	if err != nil || got.Queues["q"].Handler != "${PAYGRID_TEST_KEY}" {
		t.Fatalf("got %+v, %v", got, err)
	}
}
