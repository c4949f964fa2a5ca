package hazelcast

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

// What follows a call's name in its refusal.
const (
	noProcessors = ", since it runs no Java: in place of an entry processor, use get and replace(key, old, new), or lock the key"
	noCode       = ", since it runs no Java: do that work in the client, or in a listener"
	noLoaders    = ", since it runs no Java: its maps are on disk already, and putAll fills one"
	noSQL        = ": in place of the SQL engine or Jet, query an IMap with Predicates.sql"
	noCP         = ": every IMap is linearizable, so use its lock, putIfAbsent and replace(key, old, new)"
	onlyMaps     = ": it serves IMap only"
)

// advice is by the name of a call, or else of its service.
var advice = map[string]string{
	"Map.executeOnKey": noProcessors, "Map.submitToKey": noProcessors, "Map.executeOnAllKeys": noProcessors,
	"Map.executeWithPredicate": noProcessors, "Map.executeOnKeys": noProcessors,
	"Map.replaceAll":     ", since it runs no Java: walk the map's iterator, and use replace(key, old, new)",
	"Map.addInterceptor": noCode, "Map.removeInterceptor": noCode, "Client.deployClasses": noCode,
	"ExecutorService": noCode, "DurableExecutor": noCode, "ScheduledExecutor": noCode,
	"Map.loadAll": noLoaders, "Map.loadGivenKeys": noLoaders,
	"Map.fetchWithQuery":        ": use project, or a paging predicate",
	"Map.eventJournalSubscribe": ": use a durable listener", "Map.eventJournalRead": ": use a durable listener",
	"ContinuousQuery": ": in place of a query cache, use an entry listener with the predicate",
	"Sql":             noSQL, "Jet": noSQL,
	"AtomicLong": noCP, "AtomicRef": noCP, "FencedLock": noCP, "Semaphore": noCP, "CountDownLatch": noCP,
	"CPMap": noCP, "CPGroup": noCP, "CPSession": noCP, "CPSubsystem": noCP,
	"DynamicConfig": ": define maps in grid.yaml, and run paygrid config apply",
	"MC":            ": in place of Management Center, use paygrid's console",
	"Map":           ": docs/hazelcast.md lists what it does", "Client": ": docs/hazelcast.md lists what it does",
	"XATransaction":    ": use newTransactionContext, with keys on one slot",
	"TransactionalMap": ": use values with a predicate",
}

// unsupported names a request that has no method, and what to use in its place.
func unsupported(kind protocol.Type) error {
	name := kind.Name()
	service, _, _ := strings.Cut(name, ".")
	return serial.Unsupported("%s%s", name, cmp.Or(advice[name], advice[service], onlyMaps))
}

var serviceName = regexp.MustCompile(`^hz:\w+:(\w{1,40}?)(?:Service)?$`)

// unsupportedStructure names a data structure by its service, such as hz:impl:queueService.
func unsupportedStructure(service, name string) error {
	kind := "data structure"
	if parts := serviceName.FindStringSubmatch(service); parts != nil {
		kind = parts[1]
	}
	if strings.HasSuffix(strings.ToLower(kind), "executor") {
		return serial.Unsupported("the %s %.140q%s", kind, name, noCode)
	}
	return serial.Unsupported("the %s %.140q%s", kind, name, onlyMaps)
}
