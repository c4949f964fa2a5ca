package hazelcast_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// compactOf sends a schema with one field of variable size, and returns an object with these bytes in it.
func (c *client) compactOf(field string, kind int32, content ...byte) serial.Data {
	c.succeed(c.request(0x001300).Begin().Text("One").Begin().Begin().Fixed().Int(kind).Text(field).End().End().End())
	id := must.Get(serial.NewSchema("One", []serial.Field{{Name: field, Kind: kind}})).ID()
	object := binary.BigEndian.AppendUint32(compactLong(id, 0)[:16], uint32(len(content)))
	return append(append(object, content...), 0)
}

func (c *client) keySet(mapName, where string) *protocol.Builder {
	return c.request(0x012600).Text(mapName).Bytes(sqlPredicate(where))
}

func sqlPredicate(where string) []byte {
	return append([]byte("\x00\x00\x00\x00\xff\xff\xff\xfe\x01\xff\xff\xff\xec\x00\x00\x00\x00"), serial.String(where)[8:]...)
}

// The example's TypesTest puts these questions, and more, to Hazelcast too.
func TestQueriesCompareAsJavaDoes(t *testing.T) {
	t.Parallel()
	_, address := alone(t, gridtest.Options{})
	c := connect(t, address, "")
	tenths := func(n uint64) serial.Data {
		return c.compactOf("fee", 19, append(binary.BigEndian.AppendUint64([]byte{0, 0, 0, 8}, n), 0, 0, 0, 1)...)
	}
	selects := func(mapName string, want map[string]string, values ...serial.Data) {
		t.Helper()
		for i, value := range values {
			c.succeed(c.set(mapName, string(rune('a'+i)), value, 0))
		}
		for where, want := range want {
			var keys []string
			answer := c.succeed(c.keySet(mapName, where))
			for range answer.List() {
				keys = append(keys, must.Get(serial.Key(answer.Bytes())))
			}
			if slices.Sort(keys); strings.Join(keys, "") != want {
				t.Errorf("%s selects %v, want %s", where, keys, want)
			}
		}
	}
	selects("decimals", map[string]string{
		"fee = 1234567890123456.7": "a", "fee > 1234567890123456.7": "b", "fee != 1234567890123456.7": "bc",
		"NOT fee IN (1234567890123456.8, 1.5)": "a", "NOT fee != 1.5": "c", "fee = 1.50": "", "fee BETWEEN 1.50 AND 1.50": "c",
	}, tenths(12345678901234567), tenths(12345678901234568), tenths(15))
	selects("times", map[string]string{"due = '2024-01-05T03:00'": "a", "due > '2024-01-05T03:00'": "b", "due <= '2024-01-05T03:00:01.000'": "ab"},
		c.compactOf("due", 25, 0, 0, 2024>>8, 2024&0xff, 1, 5, 3, 0, 0, 0, 0, 0, 0),
		c.compactOf("due", 25, 0, 0, 2024>>8, 2024&0xff, 1, 5, 3, 0, 1, 0, 0, 0, 0))
	selects("lists", map[string]string{"tags[any] = null": "a", "tags[any] != null": "bc"},
		c.compactOf("tags", 4, 0, 0, 0, 0), c.compactOf("tags", 4, 0, 0, 0, 1, 7), serial.JSON(`{"tags":[]}`))
	selects("words", map[string]string{"this = x": "c", "this = null": "", "this = 'null'": "b"},
		serial.String(`"x"`), serial.String("null"), serial.String("x"))

	c.succeed(c.set("texts", "k", serial.String(`{"a":1}`), 0))
	throws(t, c, c.keySet("texts", "a = 2"), "QueryException", "HazelcastJsonValue")
}
