package archive

import (
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

const (
	stampLayout   = "20060102T150405.000000000Z"
	historyFolder = "history/"
)

// formatIndex writes three parts. That keeps a folder small, and a name from looking like a card number, which
// errors mask.
func formatIndex(index uint64, separator string) string {
	return fmt.Sprintf("%06d%s%04d%s%04d", index/1e8, separator, index/1e4%1e4, separator, index%1e4)
}

func parseIndex(text, separator string) (index uint64, ok bool) {
	index, err := strconv.ParseUint(strings.ReplaceAll(text, separator, ""), 10, 64)
	return index, err == nil && formatIndex(index, separator) == text
}

func entryName(number int) string { return fmt.Sprintf("%s%06d", historyFolder, number) }

func (h History) folder() string { return fmt.Sprintf("%06d-%s/", h.Number, h.Cluster) }

func (c chain) folder(kind string) string {
	return fmt.Sprintf("%s%03d/%s/", c.history.folder(), c.shard, kind)
}

func (c chain) pieceName(first uint64) string { return c.folder("log") + formatIndex(first, "/") }

// A base is a snapshot, as its name tells of it, so that a list is enough to choose one.
type base struct {
	name  string
	size  int64
	index uint64
	stamp int64
	piece uint64 // the first index of a piece that begins no later than the snapshot
}

func (c chain) baseName(b base) string {
	return c.folder("snapshots") + strings.Join([]string{formatIndex(b.index, "_"), timeOf(b.stamp).Format(stampLayout), formatIndex(b.piece, "_")}, "--")
}

func parseBase(name string, size int64) (b base, ok bool) {
	parts := strings.Split(path.Base(name), "--")
	if len(parts) != 3 {
		return b, false
	}
	index, hasIndex := parseIndex(parts[0], "_")
	at, err := time.Parse(stampLayout, parts[1])
	piece, hasPiece := parseIndex(parts[2], "_")
	return base{name, size, index, at.UnixNano(), piece}, hasIndex && hasPiece && err == nil
}

// A part holds entries of maps on disk: all that a shard had at one index, or what changed between two.
type part struct {
	Shard int    `json:"shard"`
	After uint64 `json:"after,omitempty"`
	Index uint64 `json:"index"`
	Size  int64  `json:"size"`
}

func (h History) partName(p part) string {
	return chain{history: h, shard: p.Shard}.folder("disk") + formatIndex(p.Index, "_") + "--" + formatIndex(p.After, "_")
}

func timeOf(stamp int64) time.Time {
	if stamp == 0 {
		return time.Time{}
	}
	return time.Unix(0, stamp).UTC()
}
