package serial

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/cockroachdb/apd/v3"
	"github.com/tidwall/gjson"
)

const aggregatorFactory = -29

// An Aggregator is one of Hazelcast's, with what it has been given so far. It passes over nulls and
// values of other types, as the grid's own aggregates do.
type Aggregator struct {
	Function string // count, sum, avg, min, max or distinct
	Field    string
	// Exact says that the grid's sum, in which fractions are 64-bit floats, would not do.
	Exact bool

	result   typeID
	truncate bool // each value, to a whole number
	by       bool // the result is the entry that has the minimum or maximum

	count     int64
	sum       apd.Decimal
	best      Data
	bestKey   string
	bestValue Value
	distinct  distinct
}

var aggregators = map[int32]Aggregator{
	0:  {Function: "avg", result: typeBigDecimal, Exact: true},
	1:  {Function: "sum", result: typeBigDecimal, Exact: true},
	2:  {Function: "avg", result: typeBigDecimal, Exact: true},
	3:  {Function: "sum", result: typeBigInteger, Exact: true},
	4:  {Function: "count"},
	5:  {Function: "distinct"},
	6:  {Function: "avg", result: typeDouble},
	7:  {Function: "sum", result: typeDouble},
	8:  {Function: "sum", result: typeLong, Exact: true, truncate: true},
	9:  {Function: "sum", result: typeDouble},
	10: {Function: "avg", result: typeDouble},
	11: {Function: "sum", result: typeLong},
	12: {Function: "avg", result: typeDouble},
	13: {Function: "sum", result: typeLong},
	14: {Function: "max"},
	15: {Function: "min"},
	16: {Function: "avg", result: typeDouble},
	17: {Function: "max", by: true},
	18: {Function: "min", by: true},
}

// NewAggregator reads an aggregator.
func NewAggregator(object Data) (*Aggregator, error) {
	kind, in := object.open()
	class, ok := in.identified(kind, aggregatorFactory)
	a, known := aggregators[class]
	if !ok || !known {
		return nil, Unsupported("%s as an aggregator, since it runs no Java: use those of Aggregators, or reduce a projection in the client", object.Class())
	}
	if a.Field = cmp.Or(string(in.sized()), "this"); in.failed {
		return nil, ErrCorrupt
	}
	return &a, nil
}

// Add takes in one entry.
func (a *Aggregator) Add(key string, value Value, schemas Schemas) error {
	if a.Function == "distinct" {
		return a.addDistinct(key, value, schemas)
	}
	found, err := extract(a.Field, key, value, schemas)
	for _, object := range found.values {
		switch scalar, ok := object.scalar(); {
		case a.Function == "count":
			a.count++
		case !ok:
		case a.Function == "min" || a.Function == "max":
			if order := compare(object, a.best); a.best == nil || order != 0 && (order < 0) == (a.Function == "min") {
				a.best, a.bestKey, a.bestValue = object, key, value
			}
		case scalar.Type == gjson.Number:
			err = cmp.Or(err, a.AddSum(scalar.Raw, 1))
		}
	}
	return err
}

// addDistinct passes over an object or a list inside JSON, as Hazelcast does.
func (a *Aggregator) addDistinct(key string, value Value, schemas Schemas) error {
	found, err := extractWhole(a.Field, key, value, schemas)
	for _, object := range found.values {
		if kind, _ := object.open(); err == nil && (kind != typeJSON || a.Field == "this" || a.Field == "__key") {
			err = a.distinct.add(object)
		}
	}
	return err
}

// Size returns about how many bytes the result has so far, if it is one that grows.
func (a *Aggregator) Size() int { return a.distinct.size }

// AddSum takes in the sum of count numbers.
func (a *Aggregator) AddSum(sum string, count int64) error {
	number, _, err := apd.NewFromString(sum)
	if err != nil {
		return err
	}
	if a.truncate {
		number.Modf(number, nil)
	}
	a.count += count
	_, err = apd.BaseContext.Add(&a.sum, &a.sum, number)
	return err
}

// Rounded reports whether the minimum or maximum so far has more digits than the grid compares.
func (a *Aggregator) Rounded() bool {
	kind, _ := a.best.open()
	return kind == typeBigDecimal || kind == typeBigInteger
}

// compare orders booleans before numbers before text, as the grid does.
func compare(one, other Data) int {
	a, _ := one.scalar()
	b, _ := other.scalar()
	rank := func(r gjson.Result) int {
		return map[gjson.Type]int{gjson.True: 1, gjson.Number: 2, gjson.String: 3}[r.Type]
	}
	x, _, errA := apd.NewFromString(a.Raw)
	y, _, errB := apd.NewFromString(b.Raw)
	if errA == nil && errB == nil {
		return x.Cmp(y)
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.Str, b.Str))
}

// Result returns the answer in the type that the client expects. Null is nil.
func (a *Aggregator) Result() (Data, error) {
	switch {
	case a.Function == "count":
		return Long(a.count), nil
	case a.Function == "distinct":
		return a.distinct.set(), nil
	case a.by && a.best != nil:
		return mapEntry(a.bestKey, a.bestValue)
	case a.Function == "min" || a.Function == "max":
		return a.best, nil
	case a.Function == "avg" && a.count == 0:
		return nil, nil
	case a.result == typeDouble:
		sum, err := a.sum.Float64()
		if a.Function == "avg" {
			sum /= float64(a.count)
		}
		return Double(sum), err
	case a.Function == "avg":
		return a.decimalAverage()
	case a.result == typeBigDecimal:
		return bigDecimal(&a.sum), nil
	case a.result == typeBigInteger && a.sum.Exponent == 0:
		return bigInteger(typeBigInteger, &a.sum), nil
	}
	sum, err := a.sum.Int64()
	if err != nil || a.result != typeLong {
		return nil, fmt.Errorf("the sum of %.80s is not a whole number that fits its type: use doubleSum or bigDecimalSum", a.Field)
	}
	return Long(sum), nil
}

// decimalAverage has the sum's scale, or more where the quotient needs it, as in Java. Where Java
// fails on a quotient without end, this rounds.
func (a *Aggregator) decimalAverage() (Data, error) {
	context := apd.BaseContext.WithPrecision(uint32(a.sum.NumDigits()) + 34)
	var average apd.Decimal
	_, divided := context.Quo(&average, &a.sum, apd.New(a.count, 0))
	average.Reduce(&average)
	_, scaled := context.Quantize(&average, &average, min(average.Exponent, a.sum.Exponent))
	return bigDecimal(&average), errors.Join(divided, scaled)
}
