package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/paygrid/paygrid/config"
)

// An s3 keeps objects under a prefix of an S3 bucket. It uses the library's single requests only: the whole
// uploads there drop the condition from a multipart one, and buffer half a gigabyte for a body of unknown size.
type s3 struct {
	client    *minio.Core
	transport *transport
	settings  config.Archive
	place     string // for errors
	bucket    string
	prefix    string // empty, or ends in a slash

	firstPause time.Duration // before a request is repeated

	puts, uploads *condition
}

func newS3(c config.Archive, place *url.URL) (*s3, error) {
	endpoint, err := url.Parse(cmp.Or(c.Endpoint, "https://s3.amazonaws.com")) // the library puts the region in
	if err != nil {
		return nil, err
	}
	s := &s3{settings: c, place: strings.TrimSuffix(place.String(), "/"), bucket: place.Host, firstPause: 100 * time.Millisecond}
	s.puts, s.uploads = newCondition("PutObject"), newCondition("CompleteMultipartUpload")
	if prefix := strings.Trim(place.Path, "/"); prefix != "" {
		s.prefix = prefix + "/"
	}
	if s.transport, err = newTransport(c.CA); err != nil {
		return nil, err
	}
	s.client, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds:      credentials.NewStaticV4(c.AccessKey, c.SecretKey, c.SessionToken),
		Region:     cmp.Or(c.Region, "us-east-1"), // without one the library asks the server
		Secure:     endpoint.Scheme == "https",
		Transport:  s.transport,
		MaxRetries: 1, // it would repeat neither a conflict nor a cut answer
	})
	if err != nil {
		return nil, fmt.Errorf("archive.endpoint: %w", err)
	}
	s.client.SetS3EnableDualstack(false) // the usual host name is the one that firewalls and private DNS know
	return s, nil
}

func (s *s3) Delete(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	err := s.retry(ctx, func() error { return s.client.RemoveObject(ctx, s.bucket, s.prefix+name, minio.RemoveObjectOptions{}) })
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return failed(err, "delete", s.place, name)
}
