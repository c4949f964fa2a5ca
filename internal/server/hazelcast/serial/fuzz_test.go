package serial

import (
	"bytes"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// FuzzObject takes any bytes as a value, a key, a predicate, an aggregator and a projection. What is
// accepted must come back byte for byte.
func FuzzObject(f *testing.F) {
	schema, err := NewSchema("All", []Field{{"flag", 1}, {"n", 9}, {"text", 17}, {"list", 30}, {"bits", 2}, {"fee", 19}})
	if err != nil {
		f.Fatal(err)
	}
	schemas := func(int64) (*Schema, error) { return schema, nil }
	compact := append(newData(typeCompact, 0), "\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x0a\x00\x00\x00\x07\x01\x00\x00\x00\x01x\xff\xff\xff\x05"...)
	if value, err := Store(compact, schemas); string(value.Bytes) != `{"bits":null,"fee":null,"flag":true,"list":null,"n":7,"text":"x"}` {
		f.Fatalf("the Compact seed is %s, %v", value.Bytes, err)
	}
	field := String("n")[headerSize:]
	for _, seed := range []Data{
		String("(long)1"), String("12"), JSON(`{"n":[1]}`), Long(-1), Double(0.5), compact, append(newData(typeSerializable, 0), "\xac\xed"...),
		append(identifiedData(predicateFactory, classSQL), String("n > 1")[headerSize:]...),
		append(append(identifiedData(predicateFactory, classEqual), field...), Long(1)[hashSize:]...),
		append(identifiedData(aggregatorFactory, 14), field...), append(identifiedData(aggregatorFactory, 5), field...),
		append(identifiedData(projectionFactory, classSingleAttribute), field...),
		append(identifiedData(predicateFactory, classPartition), Long(1)[hashSize:]...),
		append(newData(typeSerializable, 0), instantPrefix+"\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x02\x78"...),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, object []byte) {
		if value, err := Store(object, schemas); err == nil {
			if !value.Is(object) {
				t.Fatalf("the value came back as %q", value.Data())
			}
			if kind, _ := Data(object).open(); kind == typeCompact && !gjson.ValidBytes(value.Bytes) {
				t.Fatalf("not JSON: %s", value.Bytes)
			}
			_, _ = extractWhole("list", "key", value, schemas)
		}
		if rank, err := NewRank(object, object); err == nil && rank.Compare(rank) != 0 {
			t.Fatal("an entry does not rank with itself")
		}
		if projection, err := NewProjection(object); err == nil {
			value, _ := Store(compact, schemas)
			_, _ = projection.Apply("key", value, schemas)
		}
		_, _, _ = Partitioned(object)
		if key, err := Key(object); err == nil && !bytes.Equal(KeyData(key)[hashSize:], object[hashSize:]) {
			t.Fatalf("the key %q came back as %q", key, KeyData(key))
		}
		if text, err := Predicate(object); err == nil {
			if expr, err := predicate.Parse(text); err == nil {
				value, _ := Store(compact, schemas)
				_, _ = NewMatcher(expr)("key", value, schemas)
			}
		}
		if aggregator, err := NewAggregator(object); err == nil && aggregator.Add("key", Value{Bytes: []byte(`{"n":1.5}`)}, schemas) == nil {
			_, _ = aggregator.Result()
		}
	})
}
