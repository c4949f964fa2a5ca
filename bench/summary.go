package main

import (
	"fmt"
	"io"
)

// A comparison is one system's figure divided by the best of some systems' in the same round. With
// none of those, it is the figure itself.
type comparison struct {
	title   string
	figure  string
	system  system
	against string
	others  []system
}

func compared(title, figure string, sys system, others ...system) comparison {
	return comparison{title, figure, sys, figure, others}
}

var summary = []comparison{
	compared("Puts with a TTL, against etcd", puts, paygrid, etcdShared),
	compared("Puts with a TTL, against the best of Valkey, PostgreSQL and Hazelcast", puts, paygrid, durableValkey, postgres, hazelcast),
	compared("Puts on 6 shards, against 1", puts, paygridSixShards, paygrid),
	compared("Gets, against the best peer", gets, paygrid, etcdShared, durableValkey, postgres, hazelcast),
	compared("Gets on 6 shards, against the best peer", gets, paygridSixShards, etcdShared, durableValkey, postgres, hazelcast),
	compared("Payment cycles, against durable Valkey", cycles, paygrid, durableValkey),
	compared("Payment cycles, against PostgreSQL", cycles, paygrid, postgres),
	{"Whole card payments, against PostgreSQL's bare cycles", cards, paygrid, cycles, []system{postgres}},
	compared("p99 at 1,000 puts a second, against durable Valkey", steadyPuts, paygrid, durableValkey),
	compared("Puts across zones, against etcd", puts+acrossZones, paygrid, etcdShared),
	compared("Puts across zones, against durable Valkey", puts+acrossZones, paygrid, durableValkey),
	compared("Puts' p99 in a flood of expiries, against their usual", floodedPuts, paygrid),
	compared("Resident memory for an entry at a million, against Valkey", memory, paygrid, plainValkey),
	compared("Time to restart at a million entries, against durable Valkey", restart+atMillion, paygrid, durableValkey),
	compared("Time to restart at ten million, against durable Valkey", restart+atTenMillion, paygrid, durableValkey),
	{"Time to restart at ten million, against one million", restart + atTenMillion, paygrid, restart + atMillion, []system{paygrid}},
	{"Puts at ten million entries, against one million", overwrites + atTenMillion, paygrid, overwrites + atMillion, []system{paygrid}},
	compared("Calls that timed out in the load of ten million", timeouts+atTenMillion, paygrid),
	compared("The worst sample's p99 at ten million, against the median's", worstSample+atTenMillion, paygrid),
	compared("Longest call during a split of a million entries, in ms", longestInSplit, paygrid),
	compared("From 3 nodes to 6: how far the data is from even, in %", unevenData, paygrid),
	compared("From 3 nodes to 6: how far the leaders are from even, in %", unevenLeaders, paygrid),
	compared("An idle shard's CPU, in % of a core", idleCPU, paygrid),
	compared("Puts with the archive on, against off", archivedPuts, paygridArchived, paygrid),
	compared("Acknowledged writes lost with all nodes under full load, in ms", lostSpan, paygridArchived),
	compared("A standby's longest lag at half the top rate, in ms", standbyLag, paygridArchived),
	{"Replay, against the top rate of writing", replayed, paygridArchived, archivedPuts, []system{paygridArchived}},
	{"Resident memory with a history, against a tenth of it", historyMemory + atWhole, paygrid, historyMemory + atTenth, []system{paygrid}},
	{"The same without mapped files", historyAnonymous + atWhole, paygrid, historyAnonymous + atTenth, []system{paygrid}},
	{"New card payments with a history, against an empty cluster", historyRate + atWhole, paygrid, historyRate + fromEmpty, []system{paygrid}},
	{"Time to restart with a history, against a tenth of it", restart + atWhole, paygrid, restart + atTenth, []system{paygrid}},
	compared("Time of a lookup by ID, against PostgreSQL", byID, paygrid, postgres),
	compared("Time for a merchant's day, against PostgreSQL", merchantsDay, paygrid, postgres),
	compared("Time of a search by amount and last four digits, against PostgreSQL", byAmountAndLast4, paygrid, postgres),
	compared("Disk for a copy of a payment, in bytes", historyDisk+atWhole, paygrid),
}

// summarize writes a table of the comparisons. It leaves out one that lacks any of its systems, since
// the best of the rest would flatter.
func (r *report) summarize(to io.Writer) {
	fmt.Fprintf(to, "| %s | Median (least-most) |\n|---|--:|\n", paygrid.name)
	for _, c := range summary {
		result := "not measured"
		if values := r.evaluate(c); len(values) > 0 {
			result = spread(values)
		}
		fmt.Fprintf(to, "| %s | %s |\n", c.title, result)
	}
}

func (r *report) evaluate(c comparison) samples {
	values := r.table(c.figure).of(c.system)
	if len(c.others) == 0 {
		return values
	}
	against := r.table(c.against)
	best := against.of(c.others[0])
	for _, other := range c.others[1:] {
		best = combine(best, against.of(other), against.better.best)
	}
	return combine(values, best, divide)
}
