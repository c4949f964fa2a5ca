package serial

import "math"

// elementWeight is about what a set spends on an element beside its bytes.
const elementWeight = 32

// A distinct is a set of objects, in which numbers that are equal count once whatever their types.
type distinct struct {
	seen    map[string]bool
	objects Data // one after another
	size    int
}

func (s *distinct) add(object Data) (err error) {
	identity := object.canonical()
	if s.seen[string(identity)] {
		return nil
	} else if s.seen == nil {
		s.seen = map[string]bool{}
	}
	s.seen[string(identity)] = true
	s.size += len(object) + elementWeight
	s.objects, err = s.objects.nest(object)
	return err
}

// set returns Hazelcast's CanonicalizingHashSet.
func (s *distinct) set() Data {
	const classSet = 19
	return append(order.AppendUint32(identifiedData(aggregatorFactory, classSet), uint32(len(s.seen))), s.objects...)
}

// canonical returns a primitive number as a Long if it is whole, and else as a Double.
func (d Data) canonical() Data {
	var n float64
	switch kind, in := d.open(); kind {
	case typeByte, typeShort, typeInteger:
		return Long(in.whole(kind))
	case typeFloat:
		n = float64(math.Float32frombits(uint32(in.int32())))
	case typeDouble:
		n = math.Float64frombits(uint64(in.int64()))
	default:
		return d
	}
	if math.Abs(n) < 1<<63 && math.Float64bits(n) == math.Float64bits(float64(int64(n))) {
		return Long(int64(n))
	}
	return Double(n)
}
