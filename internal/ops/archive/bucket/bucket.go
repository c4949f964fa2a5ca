// Package bucket owns the place where an archive lies: named objects that never change, in a folder or in
// S3. Both kinds use the same names, so a copy of one is a valid other. It knows nothing of what objects hold.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/paygrid/paygrid/config"
)

// The outcomes that callers act on. They come wrapped, with the object's name.
var (
	ErrExists   = errors.New("the object exists already")
	ErrNotFound = errors.New("no such object")
)

// An Object is a line of a listing.
type Object struct {
	Name string
	Size int64
}

// A Bucket may be used by many goroutines and many processes at once. It needs no closing.
//
// A name is parts joined by slashes. No part is empty or begins with a dot, and no name may also be the
// folder of another.
type Bucket interface {
	// Create stores all of body, of any size, or nothing. The object is durable when it returns. Of all who
	// create a name, one succeeds and the others get ErrExists.
	//
	// An answer can be lost. So after any other error the object may exist, whole, and ErrExists may be about
	// the caller's own object, even at the first call: who needs to know reads it.
	Create(ctx context.Context, name string, body io.Reader) error

	// Read opens an object, or returns ErrNotFound. The reader needs ctx to last, and gives io.EOF only after
	// the last byte.
	Read(ctx context.Context, name string) (io.ReadCloser, error)

	// List yields the objects at any depth whose names begin with prefix and sort after after, in byte order.
	// It ends at its first error. What is created meanwhile may be missed, even if a later name is not.
	//
	// In a folder it reads the names in each directory that can hold a match, and no other. So names that
	// are polled for should spread over directories of a few thousand, as in log/000012/000012345.
	//
	// SeaweedFS orders by directory. To agree with it, after must not be the name of a folder, and a folder "a"
	// must have no neighbour such as "a-1", which goes on with a character before the slash.
	List(ctx context.Context, prefix, after string) iter.Seq2[Object, error]

	// Delete removes an object. A missing one is no error.
	Delete(ctx context.Context, name string) error
}

// Open returns the bucket at c.URL without touching it; it reads only the CA file. It passes over Keep, and for
// a folder over the keys for S3, so a restore can give a node's section with another URL.
func Open(c config.Archive) (Bucket, error) {
	if c.URL == "" {
		return nil, errors.New("no archive is set; give archive.url")
	}
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "s3" {
		c = config.Archive{URL: c.URL}
	}
	c.Keep = config.Default().Archive.Keep
	if err := c.Validate(); err != nil { // which also refuses what did not parse
		return nil, fmt.Errorf("the archive's settings: %w", err)
	}
	if u.Scheme == "file" {
		return newFolder(u.Path), nil
	}
	s, err := newS3(c, u)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// checkName refuses what the two kinds would treat differently. Names with a leading dot are this package's own.
func checkName(name string) error {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || !utf8.ValidString(part) || strings.ContainsFunc(part, unicode.IsControl) {
			return fmt.Errorf("%.200q cannot name an object: each part between slashes must be text that does not begin with a dot", name)
		}
	}
	return nil
}

// isFolderName reports whether an object's name can begin with dir, which is empty or ends in a slash.
func isFolderName(dir string) bool { return checkName(dir+"x") == nil }

// failed says what was being done, and to what, if there is an error.
func failed(err error, verb, place, name string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s/%s: %w", verb, place, name, err)
}

// A contextReader stops a long copy when its context ends.
type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
