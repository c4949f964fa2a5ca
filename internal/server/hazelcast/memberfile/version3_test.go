package memberfile

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestFilesOfVersion3(t *testing.T) {
	const grid = `
node: {hazelcast_addr: "127.0.0.1:5701", join: ["hz-a:7700", "hz-b.example.com:7700"], expect: 2}
cluster: {name: payments}
maps:
  rates: {max_entries: 1000, when_full: evict, indexes: [currency, {fields: [merchant, amount], type: sorted}]}
  spread: {max_entries: 542, when_full: evict}
  heap: {}
  kept: {}
  endless: {}
`
	const noted = "-group[payments].password ~network.join.tcp-ip ~map[rates].max-size -map[rates].eviction-percentage ~map[spread].max-size -map[heap].max-size"
	for name, file := range map[string]string{
		"3.xml": `<hazelcast>
<group><name>payments</name><password>hush</password></group>
<network><join><tcp-ip enabled="true"><hostname>hz-a</hostname><address>hz-b.example.com:5702</address></tcp-ip></join></network>
<map name="rates"><eviction-policy>LRU</eviction-policy><max-size>500</max-size>
  <eviction-percentage>25</eviction-percentage>
  <indexes><index>currency</index><index ordered="true">merchant, amount</index></indexes></map>
<map name="spread"><eviction-policy>LFU</eviction-policy><max-size policy="per_partition">2</max-size></map>
<map name="heap"><eviction-policy>LRU</eviction-policy><max-size policy="USED_HEAP_SIZE">64</max-size></map>
<map name="kept"><eviction-policy>NONE</eviction-policy><max-size policy="PER_NODE">5</max-size></map>
<map name="endless"><eviction-policy>LRU</eviction-policy><max-size policy="PER_NODE">0</max-size></map>
</hazelcast>`,
		"3.yaml": `hazelcast:
  group: {name: payments, password: hush}
  network: {join: {tcp-ip: {enabled: true, members: "hz-a, hz-b.example.com:5702"}}}
  map:
    rates:
      eviction-policy: LRU
      max-size: {max-size: 500}
      eviction-percentage: 25
      indexes: {currency: {ordered: false}, "merchant, amount": {ordered: true}}
    spread: {eviction-policy: LFU, max-size: {policy: PER_PARTITION, max-size: 2}}
    heap: {eviction-policy: LRU, max-size: {policy: USED_HEAP_SIZE, max-size: 64}}
    kept: {max-size: {policy: PER_NODE, max-size: 5}}
    endless: {eviction-policy: LRU}
`,
	} {
		text, notes, err := Convert(name, []byte(file))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, note := range notes {
			got = append(got, map[bool]string{true: "~", false: "-"}[note.Carried]+note.Setting)
		}
		if !reflect.DeepEqual(load(t, text), load(t, []byte(grid))) || strings.Join(got, " ") != noted || strings.Contains(fmt.Sprint(notes), "hush") {
			t.Errorf("%s gave %+v and\n%s", name, notes, text)
		}
	}
}
