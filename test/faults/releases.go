package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// steps are the kinds that only a script has. They need Options.Release.
var steps = map[string]kind{
	"upgrade":   {inject: (*stage).upgrade},
	"roll-back": {inject: (*stage).rollBack},
}

// firstBinary gives a new node its release. A script begins with the last release on every node, and
// a schedule keeps it on every second one.
func (s *stage) firstBinary(index int) string {
	if s.options.Release != "" && (s.options.Script != nil || index%2 == 1) {
		return s.options.Release
	}
	return s.options.Binary
}

func (s *stage) runsRelease(m *member) bool { return m.Binary() == s.options.Release }

// holdsFormat reports whether a mixed cluster would cease to be one without the member.
func (s *stage) holdsFormat(m *member) bool {
	return s.runsRelease(m) && !slices.ContainsFunc(staying(s.members), func(other *member) bool { return other != m && s.runsRelease(other) })
}

// upgrade restarts a node of the last release with the new binary, and kills it while it starts or
// soon after.
func (s *stage) upgrade(ctx context.Context, members []*member) (string, error) {
	i := slices.IndexFunc(members, s.runsRelease)
	if i < 0 {
		return "", errors.New("no node is left to upgrade")
	}
	m := members[i]
	if err := m.Stop(ctx); err != nil {
		return m.Name, err
	}
	m.Use(s.options.Binary)
	if err := m.Start(); err != nil {
		return m.Name, err
	}
	wait.For(ctx, rand.N(time.Second))
	return kill([]*member{m})
}

// rollBack empties the folder of an upgraded node, starts the last release on it, and waits until it
// has its replicas again. That release must first refuse the folder as it is: were it to take it for
// empty, the node would forget its votes.
func (s *stage) rollBack(ctx context.Context, members []*member) (string, error) {
	i := slices.IndexFunc(members, func(m *member) bool { return !s.runsRelease(m) })
	if i < 0 {
		return "", errors.New("no node has been upgraded")
	}
	m := members[i]
	if err := m.Stop(ctx); err != nil {
		return m.Name, err
	}
	m.Use(s.options.Release)
	if err := errors.Join(m.Start(), m.WaitReady(ctx)); err == nil || !strings.Contains(err.Error(), "empty this node's data folder") {
		return m.Name, errors.Join(errors.New("the last release did not refuse a converted folder"), err)
	}
	if err := errors.Join(os.RemoveAll(m.DataDir), m.Start(), m.WaitReady(ctx)); err != nil {
		return m.Name, err
	}
	var status api.ClusterStatus
	if !await(ctx, func() bool {
		return m.Get(ctx, "/v1/cluster", &status) == nil && !status.Moving && len(status.Nodes) == len(members)
	}) {
		return m.Name, fmt.Errorf("%s did not get its replicas back: %+v", m.Name, status)
	}
	return m.Name, nil
}

// checkFormat fails unless the cluster format is the highest that all members read.
func (s *stage) checkFormat(ctx context.Context) error {
	want := format.Newest
	if slices.ContainsFunc(s.members, s.runsRelease) {
		want = format.V1
	}
	for _, m := range staying(s.members) {
		var status api.ClusterStatus
		if s.options.Release != "" && !s.runsRelease(m) && !await(ctx, func() bool { return m.Get(ctx, "/v1/cluster", &status) == nil && status.Format == want }) {
			return fmt.Errorf("%s gives the cluster format as %d, not %d", m.Name, status.Format, want)
		}
	}
	return nil
}
