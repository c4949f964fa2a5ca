package hazelcast

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

// An aggregate is IMap.aggregate, with or without a predicate.
type aggregate struct{ filtered bool }

func (a aggregate) run(c *call) error {
	aggregator, err := serial.NewAggregator(c.in.Bytes())
	if err != nil {
		return err
	}
	// A count takes every entry, whatever its field holds, unless the field stands for a list's elements.
	field := aggregator.Field
	if aggregator.Function == "count" && !strings.Contains(strings.ToLower(field), "[any]") {
		field = ""
	}
	selected, err := c.selection(a.filtered, field)
	if err != nil {
		return err
	}
	var result serial.Data
	if field == "" {
		result, err = selected.count()
	} else if err = selected.feed(aggregator); err == nil {
		result, err = aggregator.Result()
		err = queryError(err)
	}
	c.out.Bytes(result)
	return err
}

func (s selection) count() (serial.Data, error) {
	if !s.local {
		result, err := s.backend.Query(s.ctx, api.Query{Map: s.mapName, Where: s.where})
		return serial.Long(result.Count), err
	}
	var count int64
	err := s.each(api.QueryKeys, func(*api.Entry) error {
		count++
		return nil
	})
	return serial.Long(count), err
}

// feed leaves to the shards as much as they can do exactly.
func (s selection) feed(aggregator *serial.Aggregator) error {
	room := room{call: s.call}
	add := func(entry *api.Entry) error {
		if err := aggregator.Add(entry.Key, valueOf(entry), s.schema); err != nil {
			return entryError(entry, err)
		}
		return room.reach(aggregator.Size())
	}
	if s.local || aggregator.Exact || aggregator.Function == "count" || aggregator.Function == "distinct" {
		return s.each(api.QueryEntries, add)
	}
	asked := api.Aggregate{Function: aggregator.Function, Field: aggregator.Field}
	if asked.Function == "avg" {
		asked.Function = "sum"
	}
	result, err := s.backend.Query(s.ctx, api.Query{Kind: api.QueryAggregate, Map: s.mapName, Where: s.where, Aggregates: []api.Aggregate{asked}})
	if err != nil {
		return err
	}
	value := gjson.ParseBytes(result.Groups[0].Values[0])
	if asked.Function == "sum" {
		return queryError(aggregator.AddSum(value.Raw, result.Groups[0].Counted[0]))
	} else if value.Type == gjson.Null {
		return nil
	}

	// A minimum or maximum must have the field's Java type, which only an entry that holds it can tell.
	literal := value.Raw
	if value.Type == gjson.String {
		literal = value.Str
	}
	holders, err := predicate.Bind(asked.Field+" = ?", literal)
	if s.filter != nil {
		holders += " AND (" + s.where + ")"
	}
	var page api.QueryResult
	if err == nil {
		page, err = s.backend.Query(s.ctx, api.Query{Kind: api.QueryEntries, Map: s.mapName, Where: holders})
	}
	if err != nil || len(page.Entries) == 0 { // too long to ask for, or gone meanwhile
		return s.each(api.QueryEntries, add)
	}
	for i := 0; i < len(page.Entries) && err == nil; i++ {
		err = add(&page.Entries[i])
	}
	if err == nil && page.Next != 0 && aggregator.Rounded() {
		return s.each(api.QueryEntries, add)
	}
	return err
}
