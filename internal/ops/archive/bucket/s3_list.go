package bucket

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/minio/minio-go/v7"
)

func (s *s3) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		if dir, _ := path.Split(prefix); !isFolderName(dir) || after > prefix && !strings.HasPrefix(after, prefix) {
			return // nothing can match, and SeaweedFS would list what lies outside the prefix
		}
		last := after
		for done := false; !done; {
			err := s.retry(ctx, func() error {
				from := last
				err := s.list(ctx, prefix, &last, yield)
				if done = err == nil || errors.Is(err, errStopped); done || last != from && isTransient(err) {
					return nil // after progress the attempts count anew
				}
				return err
			})
			if err != nil {
				yield(Object{}, failed(err, "list", s.place, prefix))
				return
			}
		}
	}
}

// list goes through the pages that follow *last, and moves that along.
func (s *s3) list(ctx context.Context, prefix string, last *string, yield func(Object, error) bool) error {
	// With a prefix that ends inside a part, SeaweedFS leaves out names after its first page. So the server is
	// asked for the folder, from just before the prefix.
	dir, rest := path.Split(prefix)
	options := minio.ListObjectsOptions{Prefix: s.prefix + dir, Recursive: true, FetchOwner: new(false)}
	_, size := utf8.DecodeLastRuneInString(rest)
	if start := max(*last, prefix[:len(prefix)-size]); start > dir {
		options.StartAfter = s.prefix + start
	}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, options) {
		name := strings.TrimPrefix(object.Key, s.prefix)
		switch {
		case object.Err != nil:
			return object.Err
		case checkName(name) != nil: // the probe, or a console's mark for a folder
		case name <= *last || !strings.HasPrefix(object.Key, options.Prefix):
			return refusal(fmt.Sprintf("the server lists %.200q after %.200q; the archive needs names in order, so a prefix of its own and no directory bucket", name, *last))
		case name < prefix:
		case !strings.HasPrefix(name, prefix):
			return nil
		case !yield(Object{name, object.Size}, nil):
			return errStopped
		default:
			*last = name
		}
	}
	return ctx.Err() // the library ends in silence then, as if that were all
}
