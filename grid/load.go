package grid

import "context"

// LoadMissing makes a read of one key that the map lacks ask load, and keep what that finds, with
// the map's default TTL. Call it from a plugin's Start, so that every node does. Queries, GetMany,
// transactions and the conditions of writes see only what is in the map.
//
// writer names the map's listener that writes to where load reads, or is empty. A load waits until
// that has finished the events from before the read, or it would bring back what was just removed.
func (m *Map[K, V]) LoadMissing(writer string, load func(ctx context.Context, key K) (value V, found bool, err error)) error {
	host, err := m.grid.host()
	if err != nil {
		return err
	}
	return host.DefineLoader(m.name, writer, func(ctx context.Context, text string) ([]byte, bool, error) {
		key, err := decodeKey[K](text)
		if err != nil {
			return nil, false, err
		}
		value, found, err := load(ctx, key)
		if err != nil || !found {
			return nil, false, err
		}
		data, err := encodeValue(value)
		return data, true, err
	})
}
