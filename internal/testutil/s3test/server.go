// Package s3test owns a real S3 server for tests and benchmarks, SeaweedFS on loopback, and a proxy that
// misbehaves in front of it.
package s3test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// The server's one bucket, and its one user.
const (
	Bucket    = "archive"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
	region    = "us-east-1"
)

const users = `{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
	"credentials": [{"accessKey": "` + AccessKey + `", "secretKey": "` + SecretKey + `"}]}]}`

// ErrNotInstalled is Start's error where there is no SeaweedFS.
var ErrNotInstalled = errors.New(`SeaweedFS is missing: run "make seaweedfs", or put weed on the PATH`)

// A Server is one SeaweedFS process. It idles for 15 seconds at its start, so cases share one, each with its prefix.
type Server struct {
	*localcluster.Process
	Client *minio.Core // for looking at the bucket from outside

	sockets []string
}

// New is Start for the length of a test. It skips the test if SeaweedFS is missing, except in CI.
func New(t testing.TB) *Server {
	t.Helper()
	if testing.Short() {
		t.Skip("starts a process")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	s, err := Start(ctx, t.TempDir())
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Start returns once the server, with its data in dir, takes writes. The caller must Close it.
func Start(ctx context.Context, dir string) (*Server, error) {
	binary, err := find()
	if err != nil {
		return nil, err
	}
	listeners := []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}
	addresses, err := localcluster.FreeAddresses(len(listeners))
	if err != nil {
		return nil, err
	}
	usersFile := filepath.Join(dir, "users.json")
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-volume.max=64", "-master.volumeSizeLimitMB=1024", "-volume.minFreeSpace=64MiB", "-filer.localSocket=" + filepath.Join(dir, "filer"),
		"-s3", "-s3.config=" + usersFile, "-s3.iam=false", "-s3.port.iceberg=0", "-s3.localSocket=" + filepath.Join(dir, "s3"),
	}
	var sockets []string
	for i, flag := range listeners {
		port := strings.TrimPrefix(addresses[i], "127.0.0.1:")
		args = append(args, "-"+flag+"="+port)
		if part, ok := strings.CutSuffix(flag, ".port.grpc"); ok {
			sockets = append(sockets, "/tmp/seaweedfs-"+part+"-grpc-"+port+".sock") // no flag moves these
		}
	}
	s := &Server{sockets: sockets, Process: localcluster.Program(binary, dir, "http://"+addresses[0], "/healthz", args...)}
	s.Client, err = minio.NewCore(addresses[0], &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: region})
	if err = errors.Join(err, os.WriteFile(usersFile, []byte(users), 0o600)); err != nil {
		return nil, err
	}
	if err := s.Start(); err != nil {
		return nil, err
	}
	if err := s.prepare(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// prepare makes the bucket and stores two objects. The first makes a volume. The second waits out the time in
// which a new master with a volume takes no writes, which no setting shortens.
func (s *Server) prepare(ctx context.Context) error {
	if err := s.WaitReady(ctx); err != nil {
		return err
	}
	if err := s.Client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}); err != nil {
		return err
	}
	for stored := 0; stored < 2; {
		_, err := s.Client.PutObject(ctx, Bucket, ".ready", strings.NewReader("yes"), 3, "", "", minio.PutObjectOptions{})
		if err == nil {
			stored++
		} else if !wait.For(ctx, 50*time.Millisecond) {
			return fmt.Errorf("SeaweedFS stores nothing: %w; its log ends:\n%s", err, s.LogTail())
		}
	}
	return nil
}

// Close ends the server.
func (s *Server) Close() {
	s.Kill()
	for _, socket := range s.sockets {
		_ = os.Remove(socket) // it may not have come so far
	}
}

// Archive returns the settings of an archive under prefix.
func (s *Server) Archive(prefix string) config.Archive {
	c := config.Default().Archive
	c.URL, c.Endpoint, c.AccessKey, c.SecretKey = "s3://"+Bucket+"/"+prefix, s.URL, AccessKey, SecretKey
	return c
}

// find prefers what the Makefile has installed, in a folder above the working one.
func find() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if found, _ := filepath.Glob(filepath.Join(dir, "bin/seaweedfs-*/bin/weed")); len(found) > 0 {
			return found[len(found)-1], nil
		}
	}
	if binary, err := exec.LookPath("weed"); err == nil {
		return binary, nil
	}
	return "", ErrNotInstalled
}
