package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/minio/minio-go/v7"
)

func (s *s3) Read(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	d, err := s.download(ctx, s.prefix+name)
	if err != nil {
		return nil, failed(err, "read", s.place, name)
	}
	return d, nil
}

// A download reads one object, and asks for the rest when a connection breaks or stalls.
type download struct {
	ctx    context.Context
	from   *s3
	key    string
	etag   string
	size   int64
	offset int64
	body   io.ReadCloser // nil between connections
	err    error         // ends it
}

func (s *s3) download(ctx context.Context, key string) (*download, error) {
	d := &download{ctx: ctx, from: s, key: key}
	return d, s.retry(ctx, d.connect)
}

func (d *download) connect() error {
	var options minio.GetObjectOptions
	if d.offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", d.offset))
	}
	body, info, header, err := d.from.client.GetObject(d.ctx, d.from.bucket, d.key, options)
	switch {
	case err != nil:
		return err
	case info.Size < 0:
		err = refusal("the answer has no Content-Length, so a cut one would pass for whole; look at the proxies on the way")
	case d.offset == 0:
		d.etag, d.size = info.ETag, info.Size
	case info.ETag != d.etag:
		err = refusal("it was replaced while it was being read; only paygrid may write there")
	case header.Get("Content-Range") != fmt.Sprintf("bytes %d-%d/%d", d.offset, d.size-1, d.size):
		err = refusal("the download was cut, and the server does not send the rest alone; try again")
	}
	if err != nil {
		return errors.Join(err, body.Close())
	}
	d.body = body
	return nil
}

func (d *download) Read(p []byte) (n int, err error) {
	switch {
	case d.err != nil || len(p) == 0:
		return 0, d.err
	case d.offset >= d.size:
		return 0, io.EOF
	}
	err = d.from.retry(d.ctx, func() (err error) {
		if d.body == nil {
			if err := d.connect(); err != nil {
				return err
			}
		}
		if n, err = d.body.Read(p); err != nil {
			d.disconnect()
		}
		if d.offset += int64(n); n > 0 { // after progress the attempts count anew
			return nil
		} else if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return err
	})
	d.err = failed(err, "read", d.from.place, strings.TrimPrefix(d.key, d.from.prefix))
	return n, d.err
}

func (d *download) disconnect() {
	if d.body != nil {
		_ = d.body.Close() // nothing was written
		d.body = nil
	}
}

func (d *download) Close() error {
	d.disconnect()
	d.err = cmp.Or(d.err, fs.ErrClosed)
	return nil
}
