package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Changed returns the paths at which two configurations differ, in order.
func Changed(before, after Digests) []string {
	paths := Digests{}
	maps.Copy(paths, before)
	maps.Copy(paths, after)
	maps.DeleteFunc(paths, func(path, _ string) bool { return before[path] == after[path] })
	return slices.Sorted(maps.Keys(paths))
}

// Differences returns the paths at which what a file states is not what runs.
// It states only the names of other files.
func Differences(stated Digests, running Values) []string {
	named := Digests{}
	for path, value := range running {
		named[path] = cmp.Or(value.named, value.Digest)
	}
	return slices.DeleteFunc(Changed(stated, named), func(path string) bool {
		_, whole := stated[sectionOf(path)]
		return stated[path] == unknown || !whole && stated[path] == ""
	})
}

func sectionOf(path string) string {
	section, _, _ := strings.Cut(path, ".")
	return section
}

// Take returns d with other's settings under some keys, but for those under except.
func (d Values) Take(other Values, keys, except []string) Values {
	takes := func(path string) bool {
		return d[path] != other[path] && Under(path, keys) && !Under(path, except)
	}
	taken := maps.Clone(d)
	maps.DeleteFunc(taken, func(path string, _ Value) bool { return takes(path) })
	for path, value := range other {
		if takes(path) {
			taken[path] = value
		}
	}
	return taken
}

// Under reports whether a path is one of the keys, or lies below one. In a key, * stands for any one part.
func Under(path string, keys []string) bool {
	parts := strings.Split(path, ".")
	return slices.ContainsFunc(keys, func(key string) bool {
		wanted := strings.Split(key, ".")
		return len(wanted) <= len(parts) && slices.EqualFunc(wanted, parts[:len(wanted)], func(a, b string) bool { return a == "*" || a == b })
	})
}

// Most is how many keys a message names.
const Most = 10

// Brief names the first keys, and counts the rest.
func Brief(keys []string) string {
	if len(keys) > Most {
		return fmt.Sprintf("%s and %d more", strings.Join(keys[:Most], ", "), len(keys)-Most)
	}
	return strings.Join(keys, ", ")
}
