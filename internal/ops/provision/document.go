package provision

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/durable"
)

// A document is a grid.yaml as it was written, so that its comments and ${VARIABLES} are kept.
type document struct{ root *yaml.Node }

// readDocument reads a file, or nothing for "".
func readDocument(path string) (*document, error) {
	var file yaml.Node
	if path != "" {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal(data, &file); err != nil {
			_, explained := config.ParseDefinitions(path, data) // it knows the line and the cause
			return nil, cmp.Or(explained, err)
		}
	}
	if len(file.Content) == 0 {
		return &document{&yaml.Node{Kind: yaml.MappingNode}}, nil
	} else if file.Content[0].Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s is not a grid.yaml: expected sections such as maps and plugins", path)
	}
	return &document{file.Content[0]}, nil
}

// indexOf returns where a mapping has a key, whose value comes next, or -1.
func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func textAt(mapping *yaml.Node, key string) string {
	if i := indexOf(mapping, key); i >= 0 && mapping.Kind == yaml.MappingNode {
		return mapping.Content[i+1].Value
	}
	return ""
}

// section returns a section, which it puts first if it is missing.
func (d *document) section(name string) *yaml.Node {
	i := indexOf(d.root, name)
	if i < 0 {
		i, d.root.Content = 0, slices.Insert(d.root.Content, 0, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, new(yaml.Node))
	}
	section := d.root.Content[i+1]
	if section.Kind != yaml.MappingNode {
		*section = yaml.Node{Kind: yaml.MappingNode}
	}
	return section
}

// merge sets the keys of a section that value has, and leaves the others.
func (d *document) merge(name string, value any) error {
	var given yaml.Node
	if err := given.Encode(value); err != nil {
		return err
	}
	section := d.section(name)
	for pair := range slices.Chunk(given.Content, 2) {
		if i := indexOf(section, pair[0].Value); i >= 0 {
			section.Content[i+1] = pair[1]
		} else {
			section.Content = append(section.Content, pair...)
		}
	}
	return nil
}

// retainPayments gives thirteen months to each payment plugin that names no retention.
func (d *document) retainPayments() {
	for _, name := range []string{"cardpay", "qrpay"} {
		section := valueAt(valueAt(d.root, "plugins"), name)
		// A merge key may bring a retention with it.
		if section != nil && section.Kind == yaml.MappingNode && valueAt(section, "<<") == nil && valueAt(section, "retention") == nil {
			section.Content = append(section.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "retention"}, &yaml.Node{Kind: yaml.ScalarNode, Value: "400d"})
		}
	}
}

// valueAt takes a key in any letter case, as a node does.
func valueAt(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if strings.EqualFold(pair[0].Value, key) {
			return pair[1]
		}
	}
	return nil
}

func (d *document) drop(name string, keys ...string) {
	section := d.section(name)
	for _, key := range keys {
		if i := indexOf(section, key); i >= 0 {
			section.Content = slices.Delete(section.Content, i, i+2)
		}
	}
}

// node returns the name and the cluster address, which is all that another node needs.
func (d *document) node() config.Node {
	section := d.section("node")
	address := cmp.Or(textAt(section, "advertise_addr"), textAt(section, "cluster_addr"), config.Default().Node.ClusterAddr)
	return config.Node{Name: textAt(section, "name"), ClusterAddr: address}
}

// addTokens keeps the tokens that the document has, and adds and returns those with other names.
func (d *document) addTokens(tokens ...config.Token) ([]config.Token, error) {
	var given []*yaml.Node
	section := d.section("security")
	if i := indexOf(section, "tokens"); i >= 0 {
		list := section.Content[i+1]
		if given = list.Content; list.Kind == yaml.MappingNode { // a list of one needs no brackets
			given = []*yaml.Node{list}
		}
	}
	tokens = slices.DeleteFunc(tokens, func(t config.Token) bool {
		return slices.ContainsFunc(given, func(other *yaml.Node) bool { return textAt(other, "name") == t.Name })
	})
	var all []any
	for _, token := range tokens {
		all = append(all, token)
	}
	for _, token := range given {
		all = append(all, token)
	}
	return tokens, d.merge("security", map[string]any{"tokens": all})
}

func (d *document) write(path string) error {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := cmp.Or(encoder.Encode(d.root), encoder.Close()); err != nil {
		return err
	}
	return durable.ReplaceFile(path, text.Bytes())
}
