package resp

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// What the port keeps for the whole cluster lies among the locks of the default map. Those are replicated and
// backed up in every format, and are in no list of maps or keys, with no listener, limit or default TTL.
var storedMap = api.LockMap(defaultMap)

const (
	scriptPrefix = "{#redis}script:"
	eventsKey    = "{#redis}notify-keyspace-events"

	maxStoredScripts = 1000
	// freshFor is how long a node trusts its copy of what is stored.
	freshFor = time.Second
	// evalLife is how long the cluster keeps a script that came with EVAL, which some clients make anew for each call.
	evalLife = 30 * 24 * time.Hour
)

// storedScripts returns the scripts without their sources, the first to be dropped first.
func (s *session) storedScripts(ctx context.Context) ([]api.Entry, error) {
	where, err := predicate.Bind("__key BETWEEN ? AND ?", scriptPrefix, scriptPrefix+"g")
	if err != nil {
		return nil, err
	}
	result, err := s.Backend.Query(ctx, api.Query{Kind: api.QueryKeys, Map: storedMap, Where: where, Limit: api.MaxPage})
	slices.SortFunc(result.Entries, func(a, b api.Entry) int {
		return cmp.Or(cmp.Compare(min(b.Deadline, 1), min(a.Deadline, 1)), cmp.Compare(a.Version, b.Version))
	})
	return result.Entries, err
}

func (s *session) dropScripts(ctx context.Context, scripts []api.Entry) error {
	for some := range slices.Chunk(scripts, api.MaxOps) {
		ops := make([]command.Op, len(some))
		for i := range some {
			ops[i] = command.Op{Kind: command.Remove, Target: storedMap, Key: some[i].Key}
		}
		if _, err := api.All(ctx, s.Backend, ops, ""); err != nil {
			return err
		}
	}
	return nil
}

// storeScript makes sure that the cluster has a script: for good, if it was loaded.
func (s *session) storeScript(ctx context.Context, digest, source string, loaded bool) error {
	op := command.Op{Kind: command.Put, Target: storedMap, Key: scriptPrefix + digest, Value: []byte(source), TTLMode: command.TTLNone}
	if !loaded {
		op.TTLMode, op.TTL = command.TTLAfter, int64(evalLife)
	}
	stored, err := s.Backend.Get(ctx, storedMap, op.Key)
	if err != nil || stored != nil && string(stored.Value) == source && (stored.Deadline == 0 || !loaded) {
		return err
	}
	if s.caller.Latest().Role < auth.Write {
		return api.ErrForbidden
	}
	scripts, err := s.storedScripts(ctx)
	if err == nil && stored == nil {
		err = s.dropScripts(ctx, scripts[:max(len(scripts)+1-maxStoredScripts, 0)])
	}
	if err == nil {
		_, err = api.One(ctx, s.Backend, op, "")
	}
	return err
}
