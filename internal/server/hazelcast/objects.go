package hazelcast

import (
	"maps"
	"slices"
	"sync"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
)

const (
	typeObjectEvent protocol.Type = 0x000902

	maxObjects = 4 * api.MaxMaps
)

var objectEvents = map[mapEvent]string{mapCreated: "CREATED", mapDestroyed: "DESTROYED"}

// objects are the maps as Hazelcast's clients see them: there from getMap, and gone at destroy. A definition
// comes with the first write and never goes, so each node keeps the difference, in memory.
type objects struct {
	mu      sync.Mutex
	exists  map[string]bool // false for a defined map that was destroyed
	version uint64          // of the definitions that were taken in
}

type objectListener struct {
	callID int64
	shared bool // as for a registration
}

// hidden reports whether a map is a plugin's or this package's. Frameworks take each listed map for a cache, and clear it.
func hidden(c *catalog.Catalog, name string) bool { return name == metaMap || c.Maps[name].Owner != "" }

// noteDefinitions takes in the maps that came from grid.yaml or through other ports.
func (s *Server) noteDefinitions() {
	c, err := s.Definitions.Catalog()
	if err != nil {
		return // there are none yet
	}
	var added []string
	s.objects.mu.Lock()
	if c.Version > s.objects.version {
		s.objects.version = c.Version
		for name := range c.Maps {
			if _, known := s.objects.exists[name]; !known && !hidden(c, name) {
				s.objects.exists[name], added = true, append(added, name)
			}
		}
	}
	s.objects.mu.Unlock()
	for _, name := range added {
		s.tell(announcement{what: mapCreated, mapName: name, client: uuidOf(s.Cluster.NodeID())})
	}
}

func (s *Server) noteObject(a announcement) {
	s.noteDefinitions()
	if c, err := s.Definitions.Catalog(); err == nil && !hidden(c, a.mapName) && s.objects.set(c, a.mapName, a.what == mapCreated) {
		s.tell(a)
	}
}

// set makes room at the bound by forgetting a map that was never written.
func (o *objects) set(c *catalog.Catalog, name string, exists bool) (changed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for other := range o.exists {
		if len(o.exists) < maxObjects {
			break
		} else if _, defined := c.Maps[other]; !defined {
			delete(o.exists, other)
		}
	}
	changed, o.exists[name] = o.exists[name] != exists, exists
	return changed
}

func (c *call) openMap() {
	c.objects.mu.Lock()
	exists := c.objects.exists[c.mapName]
	c.objects.mu.Unlock()
	if !exists && c.allow(auth.Read) == nil {
		c.announce(mapCreated, 0)
	}
}

func (c *call) getDistributedObjects() error {
	c.noteDefinitions()
	definitions, err := c.Definitions.Catalog()
	if err != nil {
		return err
	}
	c.objects.mu.Lock()
	exists := maps.Clone(c.objects.exists)
	c.objects.mu.Unlock()
	c.state.Lock()
	for name := range c.nearCaches { // a client stops invalidating a map that is not listed
		if _, known := exists[name]; !known {
			exists[name] = true
		}
	}
	cached := maps.Clone(c.nearCaches)
	c.state.Unlock()

	c.out.Begin()
	defer c.out.End()
	for _, name := range slices.Sorted(maps.Keys(exists)) {
		if hidden(definitions, name) && cached[name] == nil || c.caller.Allow(auth.Read, auth.Resource{Map: name}) != nil {
			continue
		}
		if _, defined := definitions.Maps[name]; defined && !exists[name] { // it may have been written since
			found, err := c.Own.Query(c.ctx, api.Query{Map: name})
			if exists[name] = found.Count > 0; err != nil {
				return err
			}
		}
		if exists[name] {
			c.out.Begin().Text(mapServiceName).Text(name).End()
		}
	}
	return nil
}

func (c *call) addObjectListener() error {
	id, listener := newUUID(), objectListener{callID: c.in.ID, shared: c.in.Bool()}
	c.noteDefinitions() // so that it hears of none that is there already
	c.state.Lock()
	defer c.state.Unlock()
	if len(c.objectListeners) >= maxListeners {
		return api.ErrTooLarge.With("this client has 1,024 distributed object listeners, which is the limit")
	}
	c.objectListeners[id] = listener
	c.out.UUID(id)
	return nil
}

func (c *call) removeObjectListener() error {
	id := c.in.UUID()
	c.state.Lock()
	defer c.state.Unlock()
	_, found := c.objectListeners[id]
	delete(c.objectListeners, id)
	c.out.Bool(found)
	return nil
}
