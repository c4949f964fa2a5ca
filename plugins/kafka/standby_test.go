package kafka

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/paygrid/paygrid/plugins/internal/webtest"
)

func TestAStandbyStaysOutOfTheGroupUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	kafka := fake(t)
	b := connect(t, kafka.ListenAddrs()[0])
	cluster, w := b.start(t, 1, plainFeed)
	close(w.released)
	b.awaitMembers(t, 1)
	cluster.SetStandby(true)
	b.awaitNoMember(t)

	var joins atomic.Int32
	kafka.ControlKey(kmsg.JoinGroup.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		joins.Add(1)
		return nil, nil, false
	})
	cluster.Node(0).Restart()
	webtest.Reload(t, cluster, strings.NewReplacer("<broker>", b.address, "feeds:", "session_timeout: 30s, feeds:").Replace(plainFeed))
	b.produce(t, numbered(0, 20)...)
	if strings.Contains(get(t, cluster.Node(0), "/metrics"), "paygrid_kafka_failing_seconds{") || joins.Load() > 0 {
		t.Fatal("the standby runs a feed")
	}

	cluster.SetStandby(false)
	b.awaitMembers(t, 1)
	webtest.Call(t, "POST", cluster.Node(0).URL()+"/v1/cluster/resume", "")
	if jobs := w.await(t, 20); len(jobs) != 20 || joins.Load() == 0 {
		t.Errorf("20 records made %d tasks, after %d joins", len(jobs), joins.Load())
	}
}
