package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"
)

const (
	// maxParts is S3's limit. Each but the last must have 5 MiB.
	maxParts = 10_000
	// probeName is the empty object on which the condition is tried. It stays, so a later try is one request.
	probeName = ".probe"
	// abortTimeout bounds how long tidying up delays a caller whose context has ended.
	abortTimeout = 5 * time.Second
)

// partSize grows with the part's number, since an upload holds one part in memory and cannot know how many
// follow: from 8 MiB for the first 4 GB to 160 MiB, and 820 GiB in all.
func partSize(number int) int { return 8 << 20 * (1 + (number-1)/500) }

func (s *s3) Create(ctx context.Context, name string, body io.Reader) error {
	if err := checkName(name); err != nil {
		return err
	}
	return failed(s.create(ctx, s.prefix+name, contextReader{ctx, body}), "create", s.place, name)
}

func (s *s3) create(ctx context.Context, key string, body io.Reader) error {
	probe := s.prefix + probeName
	if err := s.puts.verify(ctx, func() error { return s.put(ctx, probe, nil) }); err != nil {
		return err
	}
	first, err := io.ReadAll(io.LimitReader(body, int64(partSize(1))))
	if err != nil {
		return err
	}
	if len(first) < partSize(1) {
		return s.put(ctx, key, first)
	}
	if err := s.uploads.verify(ctx, func() error { return s.upload(ctx, probe, []byte{0}, http.NoBody) }); err != nil {
		return err
	}
	return s.upload(ctx, key, first, body)
}

func ifAbsent() minio.PutObjectOptions {
	options := minio.PutObjectOptions{DisableContentSha256: true}
	options.SetMatchETagExcept("*")
	return options
}

// contentMD5 lets the server refuse what was damaged on the way. A bucket with Object Lock insists on it.
func contentMD5(data []byte) string {
	sum := md5.Sum(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (s *s3) put(ctx context.Context, key string, data []byte) error {
	sum := contentMD5(data)
	return s.retry(ctx, func() error {
		_, err := s.client.PutObject(ctx, s.bucket, key, bytes.NewReader(data), int64(len(data)), sum, "", ifAbsent())
		return err
	})
}

// upload stores first and then rest in parts.
func (s *s3) upload(ctx context.Context, key string, first []byte, rest io.Reader) error {
	var id string
	err := s.retry(ctx, func() (err error) {
		id, err = s.client.NewMultipartUpload(ctx, s.bucket, key, minio.PutObjectOptions{})
		return err
	})
	if err != nil {
		return err
	}
	parts, err := s.sendParts(ctx, key, id, first, rest)
	if err == nil {
		err = s.complete(ctx, key, id, parts)
	}
	if err != nil {
		if left := s.abort(ctx, key, id); left != nil {
			return fmt.Errorf("%w; its parts stay until the bucket's lifecycle rule removes them: %s", err, left.Error())
		}
	}
	return err
}

func (s *s3) sendParts(ctx context.Context, key, id string, data []byte, rest io.Reader) (parts []minio.CompletePart, err error) {
	for number := 1; len(data) > 0; number++ {
		if number > maxParts {
			return nil, errors.New("it is larger than 820 GiB, which is all that S3's 10,000 parts hold here; split the data over more shards")
		}
		options := minio.PutObjectPartOptions{Md5Base64: contentMD5(data), DisableContentSha256: true}
		var part minio.ObjectPart
		err = s.retry(ctx, func() (err error) {
			part, err = s.client.PutObjectPart(ctx, s.bucket, key, id, number, bytes.NewReader(data), int64(len(data)), options)
			return err
		})
		if err != nil {
			return nil, err
		}
		parts = append(parts, minio.CompletePart{PartNumber: number, ETag: part.ETag})
		if data, err = readPart(rest, data, partSize(number+1)); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// readPart reads up to size bytes, into buffer if they fit. io.ReadFull would not do: its error for a short
// last part is also that of a body that was cut.
func readPart(body io.Reader, buffer []byte, size int) ([]byte, error) {
	if room := size + bytes.MinRead; cap(buffer) < room {
		buffer = make([]byte, room)
	}
	part := bytes.NewBuffer(buffer[:0])
	_, err := part.ReadFrom(io.LimitReader(body, int64(size)))
	return part.Bytes(), err
}

// errUploadLost is a conflict at the end of an upload, after which S3 wants all parts anew.
const errUploadLost = refusal("the server has dropped the upload, as it does when another request changes that name; try again")

func (s *s3) complete(ctx context.Context, key, id string, parts []minio.CompletePart) error {
	err := s.retry(ctx, func() error {
		_, err := s.client.CompleteMultipartUpload(ctx, s.bucket, key, id, parts, ifAbsent())
		if code := minio.ToErrorResponse(err).Code; code == codeConflict || code == minio.NoSuchUpload {
			return errUploadLost
		}
		return err
	})
	if errors.Is(err, errUploadLost) { // also the answer to the repeat of a request that succeeded
		if found, err := s.download(ctx, key); err == nil {
			return errors.Join(ErrExists, found.Close())
		}
	}
	return err
}

// abort frees the parts, which S3 would else keep unseen and charge for.
func (s *s3) abort(ctx context.Context, key, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	return s.retry(ctx, func() error {
		if err := s.client.AbortMultipartUpload(ctx, s.bucket, key, id); minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
			return err
		}
		return nil
	})
}
