package catalog

import (
	"errors"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
)

// ErrSuperseded reports a declaration that changed nothing, because a newer version's stands.
var ErrSuperseded = errors.New("a newer version of the plugin has declared it")

// An Author is the version of a plugin that declared something.
type Author struct {
	Plugin  string `json:"plugin"`
	Version int    `json:"version"`
}

// Author returns who declared a map or queue.
func (o Origin) Author() Author { return Author{o.Owner, o.OwnerVersion} }

// SameAs reports whether two origins are of one declaration, whichever version made it.
func (o Origin) SameAs(other Origin) bool {
	o.OwnerVersion = other.OwnerVersion
	return o == other
}

// A Declarer edits the definitions for one version of a plugin. What a newer version declared stands
// for as long as any member is newer than this one. Before format 2 no version is stored, so the last
// to declare wins.
type Declarer struct {
	*Catalog
	Author
	Highest int // of the plugin's versions among the members
}

func (d Declarer) yieldsTo(last Author) bool {
	return last.Plugin == d.Plugin && last.Version > d.Author.Version && d.Highest > d.Author.Version
}

func (d Declarer) storedVersion() int {
	if d.Format < format.V2 {
		return 0
	}
	return d.Author.Version
}

// Replaces reports whether this version should declare again what last declared: it is the newest
// among the members, and last is another.
func (d Declarer) Replaces(last Author) bool {
	return (last.Plugin == d.Plugin || last.Plugin == "") && last.Version != d.storedVersion() && d.Highest <= d.Author.Version
}

// Map is DeclareMap for this version.
func (d Declarer) Map(name string, definition config.Map) error {
	before := d.Maps[name]
	if d.yieldsTo(before.Author()) {
		return ErrSuperseded
	} else if err := d.DeclareMap(d.Plugin, name, definition); err != nil {
		return err
	}
	m := d.Maps[name]
	if m.OwnerVersion = d.storedVersion(); m.OwnerVersion < before.OwnerVersion {
		m.keepListeners(before)
	}
	d.Maps[name] = m
	return nil
}

// keepListeners attaches the listeners that only a newer definition had. Their waiting events would
// go with them, which is for an operator to decide.
func (m *Map) keepListeners(newer Map) {
	for _, listener := range newer.Listeners {
		if indexOfListener(m.AllListeners(), listener.Name) < 0 {
			m.Attached = append(m.Attached, listener)
			m.setAuthor(listener.Name, newer.Author())
		}
	}
}

// Queue is DeclareQueue for this version.
func (d Declarer) Queue(name string, definition config.Queue) error {
	if d.yieldsTo(d.Queues[name].Author()) {
		return ErrSuperseded
	} else if err := d.DeclareQueue(d.Plugin, name, definition); err != nil {
		return err
	}
	queue := d.Queues[name]
	queue.OwnerVersion = d.storedVersion()
	d.Queues[name] = queue
	return nil
}

// Listener is Attach for this version.
func (d Declarer) Listener(mapName string, listener config.Listener) error {
	if d.yieldsTo(d.Maps[mapName].AttachedBy[listener.Name]) {
		return ErrSuperseded
	} else if err := d.Attach(mapName, listener); err != nil {
		return err
	}
	m := d.Maps[mapName]
	m.setAuthor(listener.Name, Author{d.Plugin, d.storedVersion()})
	d.Maps[mapName] = m
	return nil
}

func (m *Map) setAuthor(listener string, author Author) {
	switch {
	case author.Version == 0:
		delete(m.AttachedBy, listener)
	case m.AttachedBy == nil:
		m.AttachedBy = map[string]Author{listener: author}
	default:
		m.AttachedBy[listener] = author
	}
}

// Attacher returns who attached a listener, which is zero for version 0, and whether it is attached.
func (m Map) Attacher(listener string) (Author, bool) {
	return m.AttachedBy[listener], indexOfListener(m.Attached, listener) >= 0
}

// Restored returns a backup's map as it is to be in a cluster that has it as current. What the cluster's
// plugins and file have declared stands, as it would after a restart. No listener is left out, or its
// waiting events would be.
func (m Map) Restored(current Map) Map {
	stored := m
	m.Attached, m.AttachedBy = slices.Clone(current.Attached), nil
	for _, listener := range stored.Attached {
		if indexOfListener(m.Attached, listener.Name) < 0 {
			m.Attached = append(m.Attached, listener)
			m.setAuthor(listener.Name, stored.AttachedBy[listener.Name])
		}
	}
	for listener, author := range current.AttachedBy {
		m.setAuthor(listener, author)
	}
	if !current.Declared {
		return m
	}
	if m.Origin = current.Origin; current.SameAs(stored.Origin) {
		return m // with what was changed live before the backup
	}
	m.Map, m.Untuned = current.Map, current.Untuned
	if stored.OwnerVersion > current.OwnerVersion {
		m.keepListeners(stored)
		return m
	}
	for _, listener := range stored.Listeners {
		if indexOfListener(m.Listeners, listener.Name) < 0 {
			m.Listeners = append(m.Listeners, listener)
		}
	}
	return m
}

// HandlerNames returns the names under which a node may have registered the subscription's handler, the
// preferred one first. A webhook has none.
func (s *Subscription) HandlerNames() []string {
	switch {
	case s.Webhook != "":
		return nil
	case s.Map != "":
		return []string{SubscriptionName(s.Map, s.Handler), s.Handler}
	case s.Handler == "":
		return []string{s.Name}
	default:
		return []string{s.Handler}
	}
}
