package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

type direction bool

const (
	higher direction = true
	lower  direction = false
)

// A figure is one thing that is measured.
type figure struct {
	name, unit string
	better     direction
}

// A report holds one sample per figure, system and round.
type report struct {
	figures []figure
	rows    map[figure][]*row
}

type row struct {
	system  system
	samples []float64
}

func (r *report) add(f figure, sys system, sample float64) {
	if r.rows == nil {
		r.rows = map[figure][]*row{}
	}
	if r.rows[f] == nil {
		r.figures = append(r.figures, f)
	}
	i := slices.IndexFunc(r.rows[f], func(each *row) bool { return each.system.name == sys.name })
	if i < 0 {
		i, r.rows[f] = len(r.rows[f]), append(r.rows[f], &row{system: sys})
	}
	r.rows[f][i].samples = append(r.rows[f][i].samples, sample)
}

// print writes Markdown. A ratio compares samples of the same round, and above 1 the first row is ahead.
func (r *report) print(to io.Writer) {
	for _, f := range r.figures {
		rows := r.rows[f]
		longest := 0.0
		for _, each := range rows {
			longest = max(longest, median(each.samples))
		}
		fmt.Fprintf(to, "| %s | %s | | %s is ahead by | Survives |\n|---|--:|---|--:|---|\n", f.name, f.unit, rows[0].system.name)
		for i, each := range rows {
			ahead := ""
			if i > 0 {
				ratios := ratios(rows[0].samples, each.samples, f.better)
				ahead = fmt.Sprintf("%.2f (%.2f-%.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
			}
			middle := median(each.samples)
			digits := 2
			if middle >= 100 {
				digits = 0
			}
			fmt.Fprintf(to, "| %s | %s | %s | %s | %s |\n", each.system.name, humanize.CommafWithDigits(middle, digits),
				strings.Repeat("█", 1+int(19*middle/longest)), ahead, each.system.survives)
		}
		fmt.Fprintln(to)
	}
}

func ratios(ours, theirs []float64, better direction) []float64 {
	if better == lower {
		ours, theirs = theirs, ours
	}
	ratios := make([]float64, min(len(ours), len(theirs)))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	return ratios
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
