package memberfile

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/config"
)

const wantedGrid = `
node:
  hazelcast_addr: 127.0.0.1:5801
  join: ["192.0.2.1:7700", "192.0.2.2:7700", "192.0.2.1:7701", "grid.example.com:7700"]
  expect: 4
cluster: {name: payments, replicas: 5}
maps:
  "*": {ttl: 10m}
  plain: {}
  pending:
    ttl: 30s
    indexes: [merchant, {fields: [merchant, amount], type: sorted}, "tags[any]"]
    listeners: [{name: Reverser, on: [expired], handler: hazelcast}]
  session.*: {max_idle: 15m, max_entries: 4000, when_full: evict}
  rates: {max_entries: 110, when_full: evict}
  cache: {}
`

// Each begins with - if it is not carried over, and with ~ if it is changed.
var wantedNotes = []string{
	"-properties.property[hazelcast.partition.count]", "-properties.property[hazelcast.logging.type]",
	"-network.port.auto-increment", "~network.join.tcp-ip.member-list", "-network.join.tcp-ip.member-list",
	"~map[pending].backup-count", "~map[pending].indexes", "~map[pending].entry-listeners", "~map[pending].entry-listeners",
	"-map[pending].map-store", "-map[session.*].time-to-live-seconds", "~map[session.*].eviction", "~map[rates].eviction",
	"-map[cache].eviction", "-map[two words]", "-jet",
}

func load(t *testing.T, text []byte) config.Config {
	t.Helper()
	loaded, err := config.Parse("grid.yaml", text)
	if err == nil {
		err = loaded.Validate()
	}
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return loaded
}

func TestXMLAndYAMLGiveTheSameGridAndNotes(t *testing.T) {
	for _, name := range []string{"hazelcast.xml", "hazelcast.yaml"} {
		clean, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		fromWindows := append([]byte("\ufeff"), bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))...)
		for name, data := range map[string][]byte{name: clean, strings.ToUpper(name): fromWindows} {
			text, notes, err := Convert(name, data)
			if err != nil {
				t.Fatal(err)
			}
			if !reflect.DeepEqual(load(t, text), load(t, []byte(wantedGrid))) {
				t.Errorf("%s gave\n%s", name, text)
			}
			if !slices.EqualFunc(notes, wantedNotes, func(note Note, want string) bool {
				return note.Carried == (want[0] == '~') && strings.HasPrefix(note.Setting, want[1:])
			}) {
				t.Errorf("%s gave the notes %+v", name, notes)
			}
			for _, note := range notes {
				if line := bytes.Split(data, []byte("\n"))[note.Line-1]; note.Setting == "jet" && !bytes.Contains(line, []byte("jet")) {
					t.Errorf("%s: the note on jet points at %s", name, line)
				}
			}
		}
	}
}

func TestLessUsualFiles(t *testing.T) {
	const port = "node: {hazelcast_addr: '127.0.0.1:5701'}\n"
	for _, test := range []struct{ name, file, grid, noted string }{
		{"empty.xml", "<hazelcast/>", port, ""},
		{"latin.xml", "<?xml version='1.0' encoding='ISO-8859-1'?><hazelcast><map name='caf\xe9'/></hazelcast>", port + "maps: {café: {}}", ""},
		{"both.yaml", "hazelcast: {map: {default: {}, '*': {time-to-live-seconds: 1}}}", port + "maps: {default: {}, '*': {ttl: 1s}}", ""},
		{"off.yml", "hazelcast: {network: {port: 5701, join: {tcp-ip: {enabled: false, member-list: [a, b]}}}}", port, ""},
		{"one.yml", "hazelcast: {network: {join: {tcp-ip: {enabled: true, members: a}}}}", port, "network.join.tcp-ip"},
		{"multicast.yml", "hazelcast: {network: {join: {multicast: {enabled: true}}}}", port, "network.join.multicast"},
		{"import.xml", "<hazelcast><import resource='maps.xml'/></hazelcast>", port, "import"},
		{"old.xml", "<hazelcast><map name='m'><indexes><index>a</index></indexes></map></hazelcast>", port + "maps: {m: {indexes: [a]}}", ""},
		{
			"advanced.yaml", "hazelcast: {advanced-network: {enabled: true, client-server-socket-endpoint-config: {port: {port: 9090}}, " +
				"join: {tcp-ip: {enabled: true, member-list: ['[::1]:5701', '[::1]:5702']}}}}",
			"node: {hazelcast_addr: '127.0.0.1:9090', join: ['[::1]:7700', '[::1]:7701'], expect: 2}", "advanced-network.join.tcp-ip.member-list",
		},
	} {
		text, notes, err := Convert(test.name, []byte(test.file))
		if err != nil {
			t.Fatal(err)
		}
		var noted []string
		for _, note := range notes {
			noted = append(noted, note.Setting)
		}
		if !reflect.DeepEqual(load(t, text), load(t, []byte(test.grid))) || strings.Join(noted, " ") != test.noted {
			t.Errorf("%s gave %+v and\n%s", test.name, notes, text)
		}
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	for _, test := range []struct{ name, file, cause string }{
		{"a.json", "{}", ".xml, .yaml or .yml"},
		{"a.xml", "", "whose root is hazelcast"},
		{"a.yaml", "maps: {}", "whose root is hazelcast"},
		{"a.xml", "<hazelcast-client/>", "configures a client"},
		{"a.xml", "<hazelcast>\n<map></hazelcast>", "line 2"},
		{"a.yaml", "hazelcast:\n  map:\n    m: {time-to-live-seconds: 30s}", `line 3: map[m].time-to-live-seconds: expected a whole number, not "30s"`},
		{"a.yaml", "hazelcast: {network: {port: 70000}}", "not a port"},
		{"a.yaml", "hazelcast: &self {a: *self, b: *self}", "64 levels"},
		{"a.xml", strings.Repeat("<a>", 100), "64 levels"},
		{"a.xml", strings.Repeat(" ", MaxSize+1), "4 MiB"},
	} {
		if _, _, err := Convert(test.name, []byte(test.file)); err == nil || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%.60q gave %v, want %q", test.file, err, test.cause)
		}
	}
}
