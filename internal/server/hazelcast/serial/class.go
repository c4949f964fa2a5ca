package serial

import (
	"bytes"
	"fmt"
)

// classNames are what refusals call the types that come without a name.
var classNames = map[typeID]string{
	typePortable: "a Portable object", typeCompact: "a Compact object", typeJSON: "a HazelcastJsonValue", typeNull: "null",
	typeByte: "a Byte", typeBoolean: "a Boolean", typeChar: "a Character", typeShort: "a Short", typeInteger: "an Integer",
	typeLong: "a Long", typeFloat: "a Float", typeDouble: "a Double", typeString: "a String", typeUUID: "a UUID",
	typeDate: "a Date", typeBigInteger: "a BigInteger", typeBigDecimal: "a BigDecimal", typeLocalDate: "a LocalDate",
	typeLocalTime: "a LocalTime", typeLocalDateTime: "a LocalDateTime", typeOffsetDateTime: "an OffsetDateTime",
}

var predicateNames = map[int32]string{
	classInstanceOf: "instanceOf", classPaging: "pagingPredicate", classPartition: "partitionPredicate", classMultiPartition: "multiPartitionPredicate",
}

// class says what an object is, from a reader of its payload, which it leaves as it is.
func (in input) class(kind typeID) string {
	const firstCollection, lastCollection = -29, -49
	switch {
	case classNames[kind] != "":
		return classNames[kind]
	case kind == typeIdentified:
		return in.dataSerializable()
	case kind == typeSerializable:
		return in.serializable()
	case kind == typeExternalizable:
		return fmt.Sprintf("the class %.200q", in.sized())
	case kind == typeArray, typeStrings <= kind && kind <= typeBytes:
		return "an array"
	case lastCollection <= kind && kind <= firstCollection:
		return "a collection"
	default:
		return "an object with a serializer of its own"
	}
}

func (in input) dataSerializable() string {
	if in.int8()&1 == 0 {
		return fmt.Sprintf("the class %.200q", in.sized())
	} else if factory, name := in.int32(), predicateNames[in.int32()]; factory == predicateFactory && name != "" {
		return "Predicates." + name
	}
	return "an IdentifiedDataSerializable class"
}

// serializable reads the first class's name in Java's serialization, which follows the stream's magic and two tags.
func (in input) serializable() string {
	if _, ok := in.moment(typeSerializable); ok {
		return "an Instant"
	}
	const classFollows = 0x72 // anything else may be the value's own text, which no error may hold
	tag := in.take(4 + 2)[5]
	switch name := in.take(int(uint16(in.int16()))); {
	case in.failed || tag != classFollows:
		return "a Java-serialized object"
	case bytes.HasSuffix(name, []byte(".SerializedLambda")):
		return "a lambda"
	case string(name) == "java.util.CollSer":
		return "an immutable collection"
	default:
		return fmt.Sprintf("the class %.200q", name)
	}
}

// Class says what the object is, for a refusal.
func (d Data) Class() string {
	kind, in := d.open()
	return in.class(kind)
}
