package serial

import (
	"encoding/binary"
	"math/bits"
)

// Partitions is Hazelcast's default number of them.
const Partitions = 271

// A PartitionSet is what a partition predicate confines a query to. The grid places no entry by
// it, so each key's partition is worked out as Hazelcast would have.
type PartitionSet [Partitions]bool

// Add adds the partition of a partition key.
func (s *PartitionSet) Add(key Data) error {
	partition, err := key.partition()
	s[partition] = true
	return err
}

// Has reports whether a key of the grid is in one of the partitions.
func (s *PartitionSet) Has(key string) (bool, error) {
	partition, err := KeyData(key).partition()
	return err == nil && s[partition], err
}

// partition refuses an application's own class. If that is PartitionAware, only Java knows its partition.
func (d Data) partition() (int, error) {
	if kind, _ := d.open(); !d.isScalar() && kind != typeJSON && kind != typeBytes {
		return 0, foreignPartitionKey(d.Class())
	}
	return int(d.HashPartition()), nil
}

// HashPartition returns the partition of a key that has no partition key of its own.
func (d Data) HashPartition() int32 {
	hash := int32(murmur3(d[headerSize:]))
	if hash == -1<<31 {
		return 0
	}
	return max(hash, -hash) % Partitions
}

func foreignPartitionKey(class string) error {
	return Unsupported("a partition predicate where a key is %s, since it runs no Java and keeps no PartitionAware key's partition: "+
		"test a Compact key's field instead, as in equal(\"__key.merchant\", id)", class)
}

// Partitioned takes a partition predicate apart. Any other is returned as it is, with no set.
func Partitioned(predicate Data) (target Data, _ *PartitionSet, _ error) {
	kind, in := predicate.open()
	count := int32(1)
	if class, ok := in.identified(kind, predicateFactory); !ok || class != classPartition && class != classMultiPartition {
		return predicate, nil, nil
	} else if class == classMultiPartition {
		if kind := typeID(in.int32()); kind != typeHashSet && kind != typeLinkedHashSet {
			return nil, nil, Unsupported("%s as the keys of Predicates.multiPartitionPredicate: give a HashSet", in.class(kind))
		}
		count = in.int32()
	}
	set := new(PartitionSet)
	for ; count > 0 && !in.failed; count-- {
		kind := typeID(in.int32())
		if key, ok := in.scalar(kind); in.failed {
			break
		} else if !ok {
			return nil, nil, foreignPartitionKey(in.class(kind))
		} else if err := set.Add(key); err != nil {
			return nil, nil, err
		}
	}
	if in.failed {
		return nil, nil, ErrCorrupt
	}
	return append(make(Data, hashSize), in.rest...), set, nil
}

// murmur3 is the 32-bit MurmurHash3, with Hazelcast's seed.
func murmur3(data []byte) uint32 {
	scramble := func(block []byte) uint32 {
		return bits.RotateLeft32(binary.LittleEndian.Uint32(block)*0xcc9e2d51, 15) * 0x1b873593
	}
	hash, size := uint32(0x01000193), uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		hash = bits.RotateLeft32(hash^scramble(data), 13)*5 + 0xe6546b64
	}
	var tail [4]byte
	copy(tail[:], data)
	hash ^= scramble(tail[:]) ^ size
	hash = (hash ^ hash>>16) * 0x85ebca6b
	hash = (hash ^ hash>>13) * 0xc2b2ae35
	return hash ^ hash>>16
}
