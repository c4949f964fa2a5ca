package main

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
)

type direction string

const (
	higher direction = "more"
	lower  direction = "less"
)

func (d direction) best(a, b float64) float64 {
	if d == higher {
		return max(a, b)
	}
	return min(a, b)
}

// lead is above 1 if ours is the better.
func (d direction) lead(ours, theirs float64) float64 {
	if d == higher {
		return ours / theirs
	}
	return theirs / ours
}

// A figure is one thing that is measured.
type figure struct {
	name, unit string
	better     direction
}

// A report has a table for each figure, with a row for each system.
type report struct{ tables []table }

type table struct {
	figure
	rows []row
}

type row struct {
	system  system
	samples samples
}

// samples are by round.
type samples map[int]float64

func (r *report) add(f figure, sys system, round int, sample float64) {
	i := slices.IndexFunc(r.tables, func(t table) bool { return t.figure == f })
	if i < 0 {
		i, r.tables = len(r.tables), append(r.tables, table{figure: f})
	}
	t := &r.tables[i]
	if t.of(sys) == nil {
		t.rows = append(t.rows, row{sys, samples{}})
	}
	t.of(sys)[round] = sample
}

func (r *report) table(name string) table {
	if i := slices.IndexFunc(r.tables, func(t table) bool { return t.name == name }); i >= 0 {
		return r.tables[i]
	}
	return table{}
}

func (t table) of(sys system) samples {
	if i := slices.IndexFunc(t.rows, func(each row) bool { return each.system.name == sys.name }); i >= 0 {
		return t.rows[i].samples
	}
	return nil
}

// ahead is the first row's lead over another, which compares samples of the same round.
func (t table) ahead(other int) string {
	if leads := combine(t.rows[0].samples, t.rows[other].samples, t.better.lead); other > 0 && len(leads) > 0 {
		return spread(leads)
	}
	return ""
}

// print writes Markdown.
func (t table) print(to io.Writer) {
	fmt.Fprintf(to, "| %s | %s | %s is ahead by | Survives |\n|---|--:|--:|---|\n", t.name, t.unit, t.rows[0].system.name)
	for i, each := range t.rows {
		fmt.Fprintf(to, "| %s | %s | %s | %s |\n", each.system.name, rounded(median(each.samples.sorted())), t.ahead(i), each.system.survives)
	}
	fmt.Fprintln(to)
}

func rounded(value float64) string {
	if value >= 100 {
		return humanize.CommafWithDigits(value, 0)
	}
	return humanize.CommafWithDigits(value, 2)
}

// combine applies f to the samples of each round that has both.
func combine(a, b samples, f func(a, b float64) float64) samples {
	both := samples{}
	for round := range a {
		if _, found := b[round]; found {
			both[round] = f(a[round], b[round])
		}
	}
	return both
}

func divide(a, b float64) float64 { return a / b }

func (s samples) sorted() []float64 { return slices.Sorted(maps.Values(s)) }

func spread(s samples) string {
	sorted := s.sorted()
	if len(sorted) == 1 {
		return fmt.Sprintf("%.2f", sorted[0])
	}
	return fmt.Sprintf("%.2f (%.2f-%.2f)", median(sorted), sorted[0], sorted[len(sorted)-1])
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
