package hazelcast_test

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// ownClass returns an object of one of Hazelcast's classes, with these texts in it.
func ownClass(factory, class int32, texts ...string) serial.Data {
	object := must.Get(binary.Append([]byte("\x00\x00\x00\x00\xff\xff\xff\xfe\x01"), binary.BigEndian, []int32{factory, class}))
	for _, text := range texts {
		object = append(object, serial.String(text)[8:]...)
	}
	return object
}

// page asks for a page of keys or values, with no anchors.
func (c *client) page(kind protocol.Type, mapName string, size, page int32) *protocol.Builder {
	null := make([]byte, 8) // as the Node.js client says that there is no comparator
	request := c.request(kind).Text(mapName).Begin().Fixed().Int(size).Int(page).Byte(0)
	return request.Begin().Fixed().Begin().End().End().Bytes(nil).Bytes(null).Bytes(nil).End()
}

// The example's ResultsTest compares the answers with Hazelcast's. These are the bounds and the bad input.
func TestQueryResultsAreBoundedAndRefusalsHaveNames(t *testing.T) {
	t.Parallel()
	_, address := alone(t, gridtest.Options{})
	c := connect(t, address, "")
	const keys, values, aggregate, project = 0x013400, 0x013500, 0x013900, 0x013B00

	for i := range 66 {
		c.succeed(c.set("large", fmt.Sprintf("k%02d", i), serial.String(fmt.Sprint(i)+strings.Repeat("\x01", 1<<20-2)), 0))
	}
	var got []string
	answer := c.succeed(c.page(keys, "large", 2, 1))
	for range answer.List() {
		got = append(got, must.Get(serial.Key(answer.Bytes())))
	}
	if fmt.Sprint(got) != "[k02 k03]" {
		t.Errorf("the second page of a map that is larger than any result is %v", got)
	}
	throws(t, c, c.page(keys, "large", 1<<31-1, 1<<31-1), "QueryResultSizeExceededException", "64 MiB")
	throws(t, c, c.page(keys, "large", 1, 9), "IllegalArgumentException", "anchors")
	throws(t, c, c.request(aggregate).Text("large").Bytes(ownClass(-29, 5, "this")), "QueryResultSizeExceededException", "64 MiB")

	c.succeed(c.set("mixed", "a", serial.Long(1), 0))
	c.succeed(c.set("mixed", "b", serial.String("x"), 0))
	throws(t, c, c.page(values, "mixed", 5, 0), "IllegalArgumentException", "differ in type")
	throws(t, c, c.page(keys, "mixed", 0, 0), "IllegalArgumentException", "page size")
	throws(t, c, c.page(keys, "mixed", 1, -1), "IllegalArgumentException", "page size")
	throws(t, c, c.request(project).Text("mixed").Bytes(ownClass(-30, 0, "tags[any]")), "IllegalArgumentException", "[any]")
	throws(t, c, c.request(project).Text("mixed").Bytes(ownClass(-30, 0)), "HazelcastSerializationException", "cut short")
	throws(t, c, c.request(project).Text("mixed").Bytes(ownClass(66, 2)), "UnsupportedOperationException", "Projections.singleAttribute")
	throws(t, c, c.request(0x012600).Text("mixed").Bytes(ownClass(-20, 8, "x")), "UnsupportedOperationException", "Predicates.instanceOf")
	throws(t, c, c.request(0x000400).Text("q").Text("hz:impl:queueService"), "UnsupportedOperationException", `the queue "q"`)

	for kind, want := range map[protocol.Type]string{
		0x012E00: "Map.executeOnKey, since it runs no Java", 0x030100: "Queue.offer", 0x210400: "Sql.execute",
		0x090300: "AtomicLong.addAndGet", 0x01FF00: "an unknown call of Map", 0x7F0100: "a call of an unknown service",
	} {
		_, err := c.call(c.request(kind).Text("name"))
		if err == nil || !strings.Contains(err.Error(), "paygrid does not support "+want) || regexp.MustCompile(`\d`).MatchString(err.Error()) {
			t.Errorf("the refusal of %s is %v", want, err)
		}
	}
}
