package kafka

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
)

const plainFeed = "plugins: {kafka: {brokers: <broker>, feeds: [{topic: orders, queue: orders}]}}"
const latestFeed = "plugins: {kafka: {brokers: <broker>, feeds: [{topic: orders, queue: orders, start: latest}]}}"

func TestAnOddRecordIsATaskOrElseADeadLetter(t *testing.T) {
	t.Parallel()
	oddRecords(t, connect(t, fake(t).ListenAddrs()[0], kgo.RecordPartitioner(kgo.ManualPartitioner())))
}

func oddRecords(t *testing.T, b broker) {
	b.produce(t,
		kgo.StringRecord("no key"),
		kgo.KeyStringRecord("huge", strings.Repeat("x", maxValue+1)),
		kgo.KeyStringRecord("\xff", "\x00\xfe"),
		kgo.KeyStringRecord("deep", strings.Repeat("[", 65)+strings.Repeat("]", 65)),
		&kgo.Record{Key: []byte("tombstone")},
		&kgo.Record{Key: []byte("empty"), Value: []byte{}},
		kgo.KeyStringRecord(strings.Repeat("k", maxKey+1), "long key"))
	cluster, w := b.start(t, 1, plainFeed)
	close(w.released)

	want := map[string]string{"no key": "", "\x00\xfe": "\xff", "null": "tombstone", "": "empty", "long key": "sha256:"}
	for _, job := range w.await(t, len(want)) {
		if key, expected := want[job.Value]; !expected || !strings.HasPrefix(job.Key, key) {
			t.Errorf("got the key %q with %.40q", job.Key, job.Value)
		}
	}
	for _, letter := range []string{"partition 0, offset 1 is not in queue orders: value: 1048577 bytes", "partition 0, offset 3 is not in queue orders: value: JSON is nested"} {
		gridtest.Eventually(t, letter, func() bool {
			return strings.Contains(get(t, cluster.Node(0), "/v1/queues/"+refusedQueue+"/dead"), letter)
		})
	}
	gridtest.Eventually(t, "every offset", func() bool { return b.committed(t) == 7 })
	cluster.Node(0).Stop() // leaves the group, which would otherwise wait out its session
}

func TestAnAbortedTransactionMakesNoTask(t *testing.T) {
	t.Parallel()
	abortedTransaction(t, fake(t).ListenAddrs()[0])
}

func abortedTransaction(t *testing.T, address string) {
	b := connect(t, address, kgo.TransactionalID("producer"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must.OK(t, b.client.BeginTransaction())
		b.produce(t, kgo.KeyStringRecord("one key", fmt.Sprint("committed: ", end)))
		must.OK(t, b.client.EndTransaction(t.Context(), end))
	}
	_, w := b.start(t, 1, plainFeed)
	close(w.released)
	if first := w.await(t, 1)[0]; first.Value != "committed: true" {
		t.Errorf("got %+v", first)
	}
}

func TestANodeStartsWhileTheBrokerIsDownAndCatchesUp(t *testing.T) {
	t.Parallel()
	b := connect(t, fake(t).ListenAddrs()[0])
	b.produce(t, numbered(0, 10)...)
	relay := gridtest.NewRelay(t, b.address)
	relay.CutOff()
	b.address = relay.Addr()

	_, w := b.start(t, 1, plainFeed)
	close(w.released)
	w.awaitLog(t, b.address)
	relay.Heal()
	w.await(t, 10)
}

func TestRecordsThatKafkaDeletedUnreadAreLoggedAndADeadLetter(t *testing.T) {
	t.Parallel()
	b := connect(t, fake(t).ListenAddrs()[0], kgo.RecordPartitioner(kgo.ManualPartitioner()))
	b.produce(t, numbered(0, 10)...)
	at := func(offset int64) (offsets kadm.Offsets) {
		offsets.AddOffset("orders", 0, offset, -1)
		return offsets
	}
	must.OK(t, b.admin.CommitAllOffsets(t.Context(), "paygrid.orders", at(2)))
	_, err := b.admin.DeleteRecords(t.Context(), at(6))
	must.OK(t, err)

	cluster, w := b.start(t, 1, latestFeed)
	close(w.released)
	w.await(t, 4)
	w.awaitLog(t, "Kafka no longer has the next record")
	gridtest.Eventually(t, "the gap's dead letter", func() bool {
		return strings.Contains(get(t, cluster.Node(0), "/v1/queues/"+refusedQueue+"/dead"), "partition 0, offset 2 is not in queue orders: Kafka no longer has")
	})
}

func TestAFeedSignsInOverTLSAndWrapsEachRecord(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil) // only for its certificate
	server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must.OK(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	secure, _, err := (&tlsSettings{CA: ca}).load()
	must.OK(t, err)
	b := connect(t, fake(t, kfake.TLS(server.TLS), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "grid", "secret")).ListenAddrs()[0],
		kgo.DialTLSConfig(secure), kgo.SASL(scram.Auth{User: "grid", Pass: "secret"}.AsSha512Mechanism()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	b.produce(t, &kgo.Record{Key: []byte{0xff}, Value: []byte(`{"n":1}`), Timestamp: time.Unix(2e9, 0), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("t1")}}})

	_, w := b.start(t, 1, fmt.Sprintf(`plugins: {kafka: {brokers: <broker>, tls: {ca: %q}, sasl: {mechanism: SCRAM-SHA-512, user: grid, password: secret},
  feeds: [{topic: orders, queue: orders, priority: low, envelope: true}]}}`, ca))
	close(w.released)
	const want = `{"headers":[{"key":"trace","value":"t1"}],"key_base64":"/w==","offset":0,"partition":0,"timestamp":"2033-05-18T03:33:20Z","topic":"orders","value":{"n":1}}`
	if job := w.await(t, 1)[0]; job.Value != want || job.Priority != "low" {
		t.Errorf("got %+v", job)
	}
}

func TestAFaultInTheSettingsIsNamed(t *testing.T) {
	for section, want := range map[string]string{
		"": "brokers: expected addresses",
		"{brokers: kafka, feeds: {topic: t, queue: q}}":                                                "brokers: expected a host and a port",
		"{brokers: 'a:kafka', feeds: {topic: t, queue: q}}":                                            "brokers: expected a host and a port",
		"{brokers: a:1, session_timeout: 5s, feeds: {topic: t, queue: q}}":                             "session_timeout: must lie between 6s and 30m",
		"{brokers: a:1, session_timeout: 31m, feeds: {topic: t, queue: q}}":                            "session_timeout: must lie between 6s and 30m",
		"{brokers: a:1, feeds: {topic: t, queue: kafka.refused}}":                                      "feeds.0.queue",
		"{brokers: 'a:1, b:2', feeds: {topic: 'a b', queue: q}}":                                       "feeds.0.topic",
		"{brokers: a:1, feeds: {topic: t, queue: q, start: now}}":                                      "feeds.0.start",
		"{brokers: a:1, feeds: [{topic: t, queue: q, group: g}, {topic: t, queue: r, group: g}]}":      "feeds.1.group",
		"{brokers: a:1, feeds: {topic: t, queue: q}, sasl: {mechanism: gssapi, user: u, password: p}}": "sasl.mechanism",
	} {
		parsed, err := config.Parse("grid.yaml", []byte("plugins:\n  kafka: "+section))
		must.OK(t, err)
		if err := New().(plugin.Configurer).Configure(parsed.Plugins["kafka"]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", section, err, want)
		}
	}
}
