// Package settings owns the comparison of configurations: of a file with a running node, and of nodes with
// each other. It compares digests, so that no secret travels.
package settings

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"path/filepath"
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

// unknown stands for a value that names a variable which is not set here.
const unknown = "?"

// Of returns the digests of all of a configuration but its definitions.
func Of(c config.Config) Digests {
	for _, path := range []*string{&c.Security.TLS.CA, &c.Security.TLS.Cert, &c.Security.TLS.Key} {
		if *path != "" {
			*path = filepath.Base(*path) // its folder differs from machine to machine
		}
	}
	d := Digests{}
	for _, token := range c.Security.Tokens { // by name, since their order means nothing
		d.addValue("security.tokens."+token.Name, token)
	}
	for name, section := range c.Plugins {
		if section.Present() {
			d["plugins."+name] = "present"
			d.addSection("plugins."+name, section)
		}
	}
	c.Security.Tokens, c.Plugins, c.Definitions = nil, nil, config.Definitions{}
	d.addValue("", c)
	return d
}

// Stated is Of for the sections that a file has. c is what the file was read as.
func Stated(c config.Config, file []byte) Digests {
	var sections map[string]yaml.Node
	_ = yaml.Unmarshal(file, &sections) // it has been read before
	all, defaults, stated := Of(c), Of(config.Default()), Digests{}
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

func (d Digests) addValue(path string, value any) {
	var root yaml.Node
	_ = root.Encode(value) // plain data always encodes
	d.addNode(path, &root)
}

func (d Digests) addNode(path string, node *yaml.Node) {
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode {
			d.addNode(below(path, strconv.Itoa(i)), child)
		} else if i%2 == 1 {
			d.addNode(below(path, node.Content[i-1].Value), child)
		}
	}
	if node.Kind == yaml.ScalarNode {
		d.add(path, node.Value)
	}
}

// addSection takes a plugin's values as the plugin would read them, with aliases and variables filled in.
func (d Digests) addSection(path string, section config.Section) {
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
			if span, err := duration.Parse(text); err == nil && text != "0" {
				text = span.String()
			}
			d.add(path, text)
		}
	}
	if err != nil {
		d[path] = unknown
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		d.addSection(below(path, strings.ReplaceAll(strings.ToLower(key), "-", "_")), entries[key])
	}
	for i, item := range items {
		d.addSection(below(path, strconv.Itoa(i)), item)
	}
}

func (d Digests) add(path, value string) {
	sum := sha256.Sum256([]byte(d[path] + path + "\x00" + value))
	d[path] = hex.EncodeToString(sum[:12])
}

// longestPath stops a path from growing with the depth of a file. What lies below it has one digest.
const longestPath = 200

func below(path, key string) string {
	joined := strings.TrimPrefix(path+"."+key[:min(len(key), longestPath)], ".")
	return joined[:min(len(joined), longestPath)]
}
