package memberfile

import (
	"cmp"
	"strings"

	"github.com/paygrid/paygrid/config"
)

// The settings here are those of Hazelcast 3.x that 4.0 renamed.

func (c *converter) groupName() string {
	name, _ := c.literal(c.root.at("group", "name"))
	if password := c.root.at("group", "password"); password != nil {
		c.dropped(password, "give clients a token's secret as their password; %s", adviceSecurity)
	}
	return name
}

// maxSize reads a map's max-size and eviction-policy, which evict only together.
func (c *converter) maxSize(m *config.Map, parent *setting, partitions int) {
	s, policy := parent.at("max-size"), parent.at("eviction-policy")
	size := c.number(cmp.Or(s.at("max-size"), s), 0) // YAML nests it
	evicts := parent.at("map-eviction-policy-class-name") != nil
	if text, given := c.literal(policy); given && !strings.EqualFold(text, "NONE") {
		evicts = true
	}
	if s != nil && !s.taken {
		c.sizeCap(m, s, evicts, size, s.at("policy").value(), partitions)
	}
}

// index3 reads an index that names its attributes itself: as its text in XML, and as its key in YAML.
func (c *converter) index3(m *config.Map, s *setting) {
	var index config.Index
	if strings.EqualFold(s.at("ordered").value(), "true") {
		index.Type = "sorted"
	}
	for attribute := range strings.SplitSeq(cmp.Or(s.value(), s.name), ",") {
		index.Fields = append(index.Fields, strings.TrimSpace(attribute))
	}
	c.addIndex(m, s, index)
}
