package hazelcast

import (
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
)

// A method serves one type of request.
type method struct {
	run      func(*call) error
	keyed    bool // a key follows the map's name
	threaded bool // the first fixed parameter is the caller's thread, which is what holds a lock
	// optimized says that Hazelcast gives the predicate to its optimizer, which changes what some mean.
	// It does not do so for listeners, nor for removeAll unless an index serves it.
	optimized bool
}

func whole(run func(*call) error) method    { return method{run: run} }
func query(run func(*call) error) method    { return method{run: run, optimized: true} }
func keyed(run func(*call) error) method    { return method{run: run, keyed: true} }
func threaded(run func(*call) error) method { return method{run: run, keyed: true, threaded: true} }

const mapService = 1

// The types of requests are those of hazelcast-client-protocol's Client.yaml and Map.yaml.
var methods = map[protocol.Type]method{
	0x000300: whole((*call).addClusterViewListener),
	0x000400: whole((*call).createProxy),
	0x000500: whole((*call).destroyProxy),
	0x000600: whole(silentListener), // addPartitionLostListener: no partition is ever lost
	0x000700: whole(removed),
	0x000800: whole((*call).getDistributedObjects),
	0x000900: whole((*call).addObjectListener),
	0x000A00: whole((*call).removeObjectListener),
	0x000B00: whole(nothing),        // ping
	0x000C00: whole(nothing),        // statistics
	0x000E00: whole(nothing),        // createProxies
	0x000F00: whole(silentListener), // localBackupListener: a response already follows its backups
	0x001000: whole(nothing),        // triggerPartitionAssignment
	0x001300: whole((*call).sendSchema),
	0x001400: whole((*call).fetchSchema),
	0x001500: whole((*call).sendAllSchemas),

	0x010100: threaded(put{ttl: true, returns: true}.run),
	0x010200: threaded((*call).get),
	0x010300: threaded((*call).remove),
	0x010400: threaded(put{when: command.IfPresent, returns: true}.run), // replace
	0x010500: threaded((*call).replaceIfSame),
	0x010600: threaded((*call).containsKey),
	0x010700: whole((*call).containsValue),
	0x010800: threaded((*call).removeIfSame),
	0x010900: threaded((*call).delete),
	0x010A00: whole(nothing), // flush: every write is on disk already
	0x010B00: threaded((*call).tryRemove),
	0x010C00: threaded((*call).tryPut),
	0x010D00: threaded(put{ttl: true}.run), // putTransient
	0x010E00: threaded(put{when: command.IfAbsent, ttl: true, returns: true}.run),
	0x010F00: threaded(put{ttl: true}.run), // set
	0x011000: threaded((*call).lock),
	0x011100: threaded((*call).tryLock),
	0x011200: keyed((*call).isLocked),
	0x011300: threaded((*call).unlock),
	0x011600: keyed(listen{filtered: true}.run),
	0x011700: whole(listen{filtered: true}.run),
	0x011800: keyed(listen{}.run),
	0x011900: whole(listen{}.run),
	0x011A00: whole((*call).removeEntryListener),
	0x011B00: whole(silentListener), // addPartitionLostListener
	0x011C00: whole(removed),
	0x011D00: threaded((*call).getEntryView),
	0x011E00: threaded((*call).evict),
	0x011F00: whole((*call).evictAll),
	0x012200: whole(list{keys: true}.run),
	0x012300: whole((*call).getAll),
	0x012400: whole(list{values: true}.run),
	0x012500: whole(list{keys: true, values: true}.run),
	0x012600: query(list{keys: true, filtered: true}.run),
	0x012700: query(list{values: true, filtered: true}.run),
	0x012800: query(list{keys: true, values: true, filtered: true}.run),
	0x012900: whole((*call).addIndex),
	0x012A00: whole((*call).size),
	0x012B00: whole((*call).isEmpty),
	0x012C00: whole((*call).putAll),
	0x012D00: whole((*call).clear),
	0x013300: keyed((*call).forceUnlock),
	0x013400: query(list{keys: true}.page),
	0x013500: query(list{values: true}.page),
	0x013600: query(list{keys: true, values: true}.page),
	0x013700: whole(list{keys: true}.fetch),
	0x013800: whole(list{keys: true, values: true}.fetch),
	0x013900: whole(aggregate{}.run),
	0x013A00: query(aggregate{filtered: true}.run),
	0x013B00: whole(project{}.run),
	0x013C00: query(project{filtered: true}.run),
	0x013D00: whole((*call).fetchNearCacheMetadata),
	0x013E00: whole((*call).removeAll),
	0x013F00: whole((*call).addNearCacheListener),
	0x014300: keyed((*call).setTTL),
	0x014400: threaded(put{ttl: true, maxIdle: true, returns: true}.run),
	0x014500: threaded(put{ttl: true, maxIdle: true, returnsNull: true}.run), // putTransient
	0x014600: threaded(put{when: command.IfAbsent, ttl: true, maxIdle: true, returns: true}.run),
	0x014700: threaded(put{ttl: true, maxIdle: true, returnsNull: true}.run), // set

	0x0E0100: transactional((*transaction).containsKey),
	0x0E0200: transactional((*transaction).get),
	0x0E0300: transactional((*transaction).getForUpdate),
	0x0E0400: transactional((*transaction).mapSize),
	0x0E0500: transactional((*transaction).isEmpty),
	0x0E0600: transactional(change{ttl: true, returns: true}.run), // put
	0x0E0700: transactional(change{}.run),                         // set
	0x0E0800: transactional(change{when: command.IfAbsent, returns: true}.run),
	0x0E0900: transactional(change{when: command.IfPresent, returns: true}.run), // replace
	0x0E0A00: transactional(change{when: command.IfValue}.run),
	0x0E0B00: transactional(change{removes: true, returns: true}.run),
	0x0E0C00: transactional(change{removes: true}.run), // delete
	0x0E0D00: transactional(change{removes: true, when: command.IfValue}.run),
	0x0E0E00: transactional(list{keys: true}.inTransaction),
	0x0E0F00: transactional(list{keys: true, filtered: true}.inTransaction),
	0x0E1000: transactional(list{values: true}.inTransaction),
	0x0E1100: transactional(list{values: true, filtered: true}.inTransaction),

	0x150100: whole((*call).commit),
	0x150200: whole((*call).createTransaction),
	0x150300: whole((*call).rollBack),
}

func nothing(*call) error { return nil }

func silentListener(c *call) error {
	c.out.UUID(newUUID())
	return nil
}

func removed(c *call) error {
	c.out.Bool(true)
	return nil
}
