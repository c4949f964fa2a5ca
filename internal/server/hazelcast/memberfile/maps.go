package memberfile

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

const (
	defaultPartitions = 271
	handler           = "hazelcast"
)

// maps keeps a map that sets nothing, too: in both systems, its name alone exempts it from the patterns.
func (c *converter) maps() {
	c.grid.Maps = map[string]config.Map{}
	all := c.root.all("map")
	hasCatchAll := slices.ContainsFunc(all, func(s *setting) bool { return s.at("name").value() == "*" })
	partitions := c.partitions()
	for _, s := range all {
		name := cmp.Or(s.at("name").take(), "default")
		if name == "default" && !hasCatchAll {
			name = "*"
		}
		if err := config.CheckName(strings.Replace(name, "*", "x", 1)); err != nil {
			c.dropped(s, "%v, and one * at most", err)
			continue
		}
		m := c.grid.Maps[name] // a name can come twice
		m.TTL = c.seconds(s.at("time-to-live-seconds"), m.TTL)
		m.MaxIdle = c.seconds(s.at("max-idle-seconds"), m.MaxIdle)
		c.backups(s)
		c.eviction(&m, s.at("eviction"), partitions)
		c.maxSize(&m, s, partitions)
		for _, indexes := range s.all("indexes") {
			for _, index := range indexes.children {
				c.index(&m, index)
			}
		}
		for _, listener := range s.at("entry-listeners").items("entry-listener") {
			c.listener(&m, listener)
		}
		c.grid.Maps[name] = m
	}
}

func (c *converter) partitions() int {
	for _, property := range c.root.at("properties").all("property") {
		if property.at("name").value() == "hazelcast.partition.count" {
			defer c.dropped(property, "keys are spread over cluster.shards instead, of which few are needed")
			return c.number(property, defaultPartitions)
		}
	}
	return defaultPartitions
}

func (c *converter) seconds(s *setting, otherwise time.Duration) time.Duration {
	n := c.number(s, int(otherwise/time.Second))
	if n <= 0 || n == math.MaxInt32 { // both mean never
		return 0
	}
	return time.Duration(n) * time.Second
}

// backups asks for enough replicas that a majority is left after as many losses as the map had backups for.
func (c *converter) backups(m *setting) {
	synchronous, asynchronous := m.at("backup-count"), m.at("async-backup-count")
	given := cmp.Or(synchronous, asynchronous)
	if given == nil {
		return
	}
	backups := c.number(synchronous, 1) + c.number(asynchronous, 0)
	replicas := min(max(2*backups+1, config.Default().Cluster.Replicas), command.MaxReplicas)
	if c.grid.Cluster.Replicas = max(c.grid.Cluster.Replicas, replicas); backups != 1 {
		c.changed(given, "cluster.replicas is at least %d, to outlast the loss of %d at once; it counts for every map", replicas, replicas/2)
	}
}

func (c *converter) eviction(m *config.Map, s *setting, partitions int) {
	policy := strings.ToUpper(cmp.Or(s.at("eviction-policy").value(), "NONE"))
	c.sizeCap(m, s, policy != "NONE" || s.at("comparator-class-name") != nil, c.number(s.at("size"), 0), s.at("max-size-policy").value(), partitions)
}

func (c *converter) sizeCap(m *config.Map, s *setting, evicts bool, size int, per string, partitions int) {
	factor, counts := map[string]int{"PER_NODE": c.members, "PER_PARTITION": partitions}[strings.ToUpper(cmp.Or(per, "PER_NODE"))]
	switch {
	case !evicts || size <= 0 || size == math.MaxInt32:
		s.take() // it evicts nothing
	case !counts || factor <= 0:
		c.dropped(s, "only a number of entries can cap a map; node.memory_budget refuses new data at a size")
	default:
		m.MaxEntries, m.WhenFull = size*factor, "evict"
		c.changed(s, "the map holds %d × %d entries in all, lives on one shard, and evicts the least recently written", size, factor)
	}
}

func (c *converter) index(m *config.Map, s *setting) {
	if s.value() != "" || s.name != "" && s.name != "index" {
		c.index3(m, s)
		return
	}
	var index config.Index
	if strings.EqualFold(cmp.Or(s.at("type").value(), "sorted"), "sorted") {
		index.Type = "sorted"
	}
	for _, attribute := range s.at("attributes").items("attribute") {
		index.Fields = append(index.Fields, attribute.value())
	}
	c.addIndex(m, s, index)
}

func (c *converter) addIndex(m *config.Map, s *setting, index config.Index) {
	alone := config.Definitions{Maps: map[string]config.Map{"map": {Indexes: []config.Index{index}}}}
	if fields := strings.Join(index.Fields, ", "); alone.Validate() != nil || strings.Contains(fields, "${") {
		c.dropped(s, "expected attributes that a query can name, not %.80q", fields)
		return
	}
	if strings.EqualFold(s.at("type").value(), "bitmap") {
		c.changed(s, "a bitmap index becomes an ordinary one")
	}
	if s.take(); !slices.ContainsFunc(m.Indexes, func(other config.Index) bool { return other.String() == index.String() }) {
		m.Indexes = append(m.Indexes, index)
	}
}

// listener makes a map's expiries durable. Which events the class takes is not in the file, and those are
// the ones that a gateway cannot lose.
func (c *converter) listener(m *config.Map, s *setting) {
	class := cmp.Or(s.at("class-name").value(), s.value())
	name := class[strings.LastIndexAny(class, ".$")+1:]
	if config.CheckName(name) != nil {
		c.dropped(s, "expected the name of a class, not %.80q", class)
		return
	}
	if len(m.Listeners) == 0 {
		m.Listeners = []config.Listener{{Name: name, On: []string{"expired"}, Delivery: config.Delivery{Handler: handler}}}
	}
	c.changed(s, "add %s from a client, with addEntryListener. Expiries go to the durable listener %s, and wait and repeat until the client "+
		"deletes the key from the map's companion, NAME.unacked; if the class takes no expiries, remove that listener", class, m.Listeners[0].Name)
}
