// Package settings owns the comparison of configurations: of a file with a running node, and of nodes with
// each other. It compares digests, so that no secret travels.
package settings

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/duration"
)

// Digests hold a digest of each setting by its path, such as plugins.cardpay.confirm_within. A
// section's name alone says that its settings are all there.
type Digests map[string]string

// Values hold each setting by its path.
type Values map[string]Value

// A Value is one setting. Text is empty if it came from a plugin's variable or looks like a key; it may
// still be a secret by its path.
type Value struct {
	Digest, Text string
	named        string // the digest of a file's name, if the others are of its contents
}

// Digests returns what may leave the node.
func (d Values) Digests() Digests {
	digests := make(Digests, len(d))
	for path, value := range d {
		digests[path] = value.Digest
	}
	return digests
}

var keyLike = regexp.MustCompile(`^[\w+/=-]{16,}$`)

// unknown stands for a value that names a variable which is not set here.
const unknown = "?"

// Of returns all of a configuration but its definitions.
func Of(c config.Config) Values {
	for _, path := range []*string{&c.Security.TLS.CA, &c.Security.TLS.Cert, &c.Security.TLS.Key, &c.Archive.CA} {
		if *path != "" {
			*path = filepath.Base(*path) // its folder differs from machine to machine
		}
	}
	d := Values{}
	for _, token := range c.Security.Tokens { // by name, since their order means nothing
		d.addValue("security.tokens."+token.Name, token)
	}
	for name, section := range c.Plugins {
		if section.Present() {
			d["plugins."+name] = Value{Digest: "present", Text: "present"}
			d.addSection("plugins."+name, section)
		}
	}
	c.Security.Tokens, c.Plugins, c.Definitions = nil, nil, config.Definitions{}
	d.addValue("", c)
	return d
}

// Stated returns the digests of the sections that a file has. c is what the file was read as.
func Stated(c config.Config, file []byte) Digests {
	var sections map[string]yaml.Node
	_ = yaml.Unmarshal(file, &sections) // it has been read before
	all, defaults, stated := Of(c).Digests(), Of(config.Default()).Digests(), Digests{}
	for name := range sections {
		name = strings.ToLower(name)
		if name != "node" && name != "maps" && name != "queues" { // flags give a node much of its own section
			stated[name] = ""
		}
		for path, digest := range all {
			if sectionOf(path) == name && (name != "node" || digest != defaults[path]) {
				stated[path] = digest
			}
		}
	}
	return stated
}

func (d Values) addValue(path string, value any) {
	var root yaml.Node
	_ = root.Encode(value) // plain data always encodes
	d.addNode(path, &root)
}

func (d Values) addNode(path string, node *yaml.Node) {
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode {
			d.addNode(below(path, strconv.Itoa(i)), child)
		} else if i%2 == 1 {
			d.addNode(below(path, node.Content[i-1].Value), child)
		}
	}
	if node.Kind == yaml.ScalarNode {
		d.add(path, node.Value, true)
	}
}

// addSection takes a plugin's values as the plugin would read them, with aliases and variables filled in.
func (d Values) addSection(path string, section config.Section) {
	written, _ := section.MarshalYAML() // it has no errors to give
	var entries map[string]config.Section
	var items []config.Section
	var text string
	var err error
	switch node := written.(*yaml.Node); node.Kind {
	case yaml.MappingNode:
		err = section.Decode(&entries)
	case yaml.SequenceNode:
		err = section.Decode(&items)
	default:
		if err = section.Decode(&text); err == nil && node.Tag != "!!null" {
			shown := text == node.Value && !keyLike.MatchString(text)
			if span, err := duration.Parse(text); err == nil && text != "0" {
				d[path] = Value{Digest: digest(path, span.String()), Text: text}
			} else {
				d.add(path, text, shown)
			}
		}
	}
	if err != nil {
		d[path] = Value{Digest: unknown}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		d.addSection(below(path, strings.ReplaceAll(strings.ToLower(key), "-", "_")), entries[key])
	}
	for i, item := range items {
		d.addSection(below(path, strconv.Itoa(i)), item)
	}
}

// SetContents makes a setting that names a file count by what the file holds, of which text is a summary.
func (d Values) SetContents(path, text string) {
	d[path] = Value{Digest: digest(path, text), Text: text, named: d[path].Digest}
}

func (d Values) add(path, text string, shown bool) {
	value := Value{Digest: digest(d[path].Digest+path, text)}
	if shown {
		value.Text = text
	}
	d[path] = value
}

func digest(path, text string) string {
	sum := sha256.Sum256([]byte(path + "\x00" + text))
	return hex.EncodeToString(sum[:12])
}

// longestPath stops a path from growing with the depth of a file. What lies below it has one digest.
const longestPath = 200

func below(path, key string) string {
	joined := strings.TrimPrefix(path+"."+key[:min(len(key), longestPath)], ".")
	return joined[:min(len(joined), longestPath)]
}
