package fsm

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/table"
)

// An archive stores the entries of maps on disk apart from the rest of a snapshot, and far less often.

// Catalog is as on a State.
func (s *Snapshot) Catalog() *catalog.Catalog { return s.catalog }

// Now is as on a State.
func (s *Snapshot) Now() int64 { return s.now }

// DiskMaps returns the names of the maps with storage: disk, in order.
func (s *Snapshot) DiskMaps() (names []string) {
	for _, m := range s.maps {
		if m.definition.Storage == "disk" {
			names = append(names, m.name)
		}
	}
	return names
}

// EncodeLight is Encode without the entries of DiskMaps.
func (s *Snapshot) EncodeLight(to io.Writer) error {
	return s.encode(to, func(m *mapState, emit func(Record) bool) {
		if m.definition.Storage != "disk" {
			m.emitAll(emit)
		}
	})
}

// EncodeEntries writes a record for each entry of some maps.
func (s *Snapshot) EncodeEntries(to io.Writer, names []string) (err error) {
	defer table.Catch(&err)
	var scratch []byte
	for _, m := range s.maps {
		if err == nil && slices.Contains(names, m.name) {
			m.emitAll(func(record Record) bool {
				scratch = record.Append(scratch[:0])
				_, err = to.Write(scratch)
				return err == nil
			})
		}
	}
	return err
}

// StreamRecords is ReadRecords for more than memory holds.
func StreamRecords(from *bufio.Reader, visit func(*Record) error) error {
	var reader recordReader
	for {
		if _, err := from.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		record, err := reader.read(from)
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return err
		}
	}
}
