package bucket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

// large takes several parts in S3, and several syncs in a folder.
var large = sync.OnceValue(func() []byte {
	data := make([]byte, 17<<20)
	must.Get(rand.NewChaCha8([32]byte{}).Read(data))
	return data
})

// unsized hides all but Read.
func unsized(data []byte) io.Reader { return struct{ io.Reader }{bytes.NewReader(data)} }

func put(t *testing.T, b Bucket, names ...string) {
	t.Helper()
	for _, name := range names {
		must.OK(t, b.Create(t.Context(), name, unsized([]byte(name))))
	}
}

func get(ctx context.Context, b Bucket, name string) ([]byte, error) {
	r, err := b.Read(ctx, name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}

func holds(t *testing.T, b Bucket, name string, want []byte) {
	t.Helper()
	if got, err := get(t.Context(), b, name); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes, not the %d written: %v", name, len(got), len(want), err)
	}
}

func list(ctx context.Context, b Bucket, prefix, after string) (objects []Object, err error) {
	for object, err := range b.List(ctx, prefix, after) {
		if err != nil {
			return objects, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrExists) || errors.Is(err, ErrNotFound) {
		t.Errorf("got %v, want %s", err, want)
	}
}

// conform checks what Bucket promises. open returns an empty one.
func conform(t *testing.T, open func(*testing.T) Bucket) {
	for name, check := range map[string]func(*testing.T, Bucket){
		"an object is written once":   writtenOnce,
		"one of many creators wins":   oneCreatorWins,
		"a failed body leaves none":   failedBodyLeavesNothing,
		"listing is in byte order":    listsInByteOrder,
		"a deleted object is gone":    deletes,
		"bad names are refused":       refusesBadNames,
		"an ended context stops work": stopsWithItsContext,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, open(t))
		})
	}
}

func writtenOnce(t *testing.T, b Bucket) {
	for name, data := range map[string][]byte{"empty": {}, "a/決済 +%41&=?#": []byte("small"), "a/b/large": large(), "even": large()[:16<<20]} {
		must.OK(t, b.Create(t.Context(), name, unsized(data)))
		is(t, b.Create(t.Context(), name, unsized(large()[1:max(2, len(data)/2+2)])), ErrExists)
		holds(t, b, name, data)
		if got := must.Get(list(t.Context(), b, name, "")); !slices.Equal(got, []Object{{name, int64(len(data))}}) {
			t.Errorf("%s is listed as %v", name, got)
		}
	}
}

func oneCreatorWins(t *testing.T, b Bucket) {
	put(t, b, "first")
	errs := make([]error, 3) // SeaweedFS makes each who waits sleep for seconds
	var creators sync.WaitGroup
	for i := range errs {
		creators.Go(func() { errs[i] = b.Create(t.Context(), "race/a", unsized([]byte{byte(i)})) })
	}
	creators.Wait()
	winner := slices.Index(errs, nil)
	holds(t, b, "race/a", []byte{byte(winner)})
	for _, err := range slices.Delete(errs, winner, winner+1) {
		is(t, err, ErrExists)
	}
}

func failedBodyLeavesNothing(t *testing.T, b Bucket) {
	for _, size := range []int{10, 9 << 20} {
		// io.ReadFull gives this error too, for a body that merely ended.
		body := io.MultiReader(unsized(large()[:size]), iotest.ErrReader(io.ErrUnexpectedEOF))
		is(t, b.Create(t.Context(), "a/b", body), io.ErrUnexpectedEOF)
	}
	if got := must.Get(list(t.Context(), b, "", "")); got != nil {
		t.Errorf("left %v", got)
	}
	put(t, b, "a/b")
}

func listsInByteOrder(t *testing.T, b Bucket) {
	lists(t, b, []string{"B", "a/1", "a/1-x", "a/2/x", "a/2/y/z", "a/20", "a/3/0/0", "a0", "b/c/d", "é"}, "", "a/", "a/2/", "a/2/xx", "a/2/x0/0", "a/21", "b/a/a", "z")
}

// lists creates names, which are in order, and lists after each of them and of afters.
func lists(t *testing.T, b Bucket, names []string, afters ...string) {
	put(t, b, names...)
	for _, prefix := range []string{"", "a", "a/", "a/2", "a/2/", "a/1", "a/1/", "b/c", "c/", "../", "."} {
		for _, after := range slices.Concat(afters, names) {
			var want []Object
			for _, name := range names {
				if strings.HasPrefix(name, prefix) && name > after {
					want = append(want, Object{name, int64(len(name))})
				}
			}
			if got, err := list(t.Context(), b, prefix, after); err != nil || !slices.Equal(got, want) {
				t.Errorf("%q after %q: got %v, %v, want %v", prefix, after, got, err, want)
			}
		}
	}
	for range b.List(t.Context(), "a/2/", "") {
		break // a further yield would panic
	}
}

func deletes(t *testing.T, b Bucket) {
	put(t, b, "a/b/c", "a/d")
	for _, name := range []string{"a/b/c", "a/b/c", "never/there", "a/d/e"} {
		must.OK(t, b.Delete(t.Context(), name))
		_, err := b.Read(t.Context(), name)
		is(t, err, ErrNotFound)
	}
	must.OK(t, b.Delete(t.Context(), "a"))
	holds(t, b, "a/d", []byte("a/d"))
	put(t, b, "a/b/c")
}

func refusesBadNames(t *testing.T, b Bucket) {
	for _, name := range []string{"", "/a", "a/", "a//b", "../a", "a/.b", "a\n", "\xff"} {
		_, err := b.Read(t.Context(), name)
		for _, err := range []error{err, b.Create(t.Context(), name, unsized(nil)), b.Delete(t.Context(), name)} {
			says(t, err, "cannot name an object")
		}
	}
}

func stopsWithItsContext(t *testing.T, b Bucket) {
	put(t, b, "a")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, read := get(ctx, b, "a")
	_, listed := list(ctx, b, "", "")
	for _, err := range []error{read, listed, b.Create(ctx, "b", unsized(nil)), b.Delete(ctx, "a")} {
		is(t, err, context.Canceled)
	}
}
