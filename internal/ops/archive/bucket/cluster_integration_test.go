//go:build integration

package bucket_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/s3test"
)

func TestIntegrationS3(t *testing.T) {
	server := s3test.New(t)
	t.Run("a cluster is archived and restored through faults", func(t *testing.T) {
		t.Parallel()
		archivesAndRestores(t, server)
	})
	bucket.CheckS3(t, server)
}

func archivesAndRestores(t *testing.T, server *s3test.Server) {
	proxy := server.Proxy()
	t.Cleanup(proxy.Close)
	settings := server.Archive("cluster")
	settings.Endpoint = proxy.URL
	url, names := settings.URL, []string{"warm", "cold"}
	start := func(nodes int, archive config.Archive) *gridtest.Cluster {
		return gridtest.Start(t, gridtest.Options{Nodes: nodes, Config: "maps: {cold: {storage: disk}}", Configure: func(c *config.Config) {
			c.Archive, c.Security.EncryptionKey = archive, base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{7}, 32))
		}})
	}
	primary, model := start(3, settings), map[string]string{}
	write := func() {
		values := map[string]string{"rewritten": fmt.Sprint(len(model))}
		for i := range 20 {
			values[fmt.Sprint("k", len(model)+i)] = fmt.Sprint("v", i)
		}
		for _, name := range names {
			must.OK(t, grid.NewMap[string, string](primary.Grid(), name).PutMany(t.Context(), values))
		}
		maps.Copy(model, values)
	}
	awaitArchived(t, primary)

	// Each fault lasts until writes have been acknowledged in the midst of it.
	for _, fault := range []s3test.Fault{
		s3test.Fail(http.StatusServiceUnavailable, "SlowDown"), s3test.Fail(http.StatusForbidden, "AccessDenied"),
		s3test.LoseAnswer, s3test.CutRequest(100), s3test.Stall,
	} {
		proxy.Inject("PutObject", s3test.Always, fault)
		before := proxy.Requests("PutObject")
		write()
		gridtest.Eventually(t, "a request to fail", func() bool { return proxy.Requests("PutObject") > before })
		write()
		proxy.Heal()
		awaitArchived(t, primary)
	}

	const minutes = 10
	before := proxy.Requests(s3test.Any)
	for range minutes {
		lists := proxy.Requests("ListObjectsV2")
		primary.Advance(time.Minute)
		gridtest.Eventually(t, "the look for a mark", func() bool { return proxy.Requests("ListObjectsV2") > lists })
	}
	if n := proxy.Requests(s3test.Any) - before; n > 2*minutes {
		t.Errorf("%d idle minutes made %d requests", minutes, n)
	}
	for _, n := range primary.Nodes() {
		n.Kill()
	}

	settings.URL = ""
	restored := start(1, settings)
	for _, operation := range []string{"ListObjectsV2", "GetObject"} {
		proxy.Inject(operation, 1, s3test.Fail(http.StatusInternalServerError, "InternalError"))
		proxy.Inject(operation, 1, s3test.LoseAnswer)
	}
	proxy.Inject("ListObjectsV2", 1, s3test.CutAnswer(100))
	proxy.Inject("GetObject", s3test.Always, s3test.CutAnswer(300))
	call(t, restored, http.MethodPost, "/v1/cluster/replay", fmt.Sprintf(`{"from":%q}`, url))
	for _, name := range names {
		got, err := grid.NewMap[string, string](restored.Grid(), name).GetMany(t.Context(), slices.Collect(maps.Keys(model))...)
		if err != nil || !maps.Equal(got, model) {
			t.Errorf("%s has %d of %d entries, or other values: %v", name, len(got), len(model), err)
		}
	}
}

func awaitArchived(t *testing.T, c *gridtest.Cluster) {
	t.Helper()
	var status api.ArchiveStatus
	gridtest.Eventually(t, "the archive to have every write", func() bool {
		status = api.ArchiveStatus{}
		must.OK(t, json.Unmarshal(call(t, c, http.MethodGet, "/v1/archive", ""), &status))
		return !status.Latest.IsZero() && !slices.ContainsFunc(status.Shards, func(s api.ArchiveShard) bool { return s.State != api.ArchiveWriting || s.LagSeconds > 0 })
	})
	if slices.ContainsFunc(status.Shards, func(s api.ArchiveShard) bool { return s.Gaps > 0 || strings.Contains(s.LastError, s3test.SecretKey) }) {
		t.Fatalf("there is a gap, or a secret: %+v", status.Shards)
	}
}

func call(t *testing.T, c *gridtest.Cluster, method, path, body string) []byte {
	t.Helper()
	request := must.Get(http.NewRequestWithContext(t.Context(), method, c.Node(0).URL()+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must.OK(t, err)
	defer response.Body.Close()
	answer := must.Get(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s", method, path, answer)
	}
	return answer
}
