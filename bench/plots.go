package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/bench/internal/chart"
)

// plots are what the manual shows. Every system of the scenario has the first figure.
var plots = []struct {
	file, scenario string
	figures        []string
}{
	{"rates", "rates", []string{cycles, puts, gets}},
	{"latency", "rates", []string{onePut, steadyPuts}},
	{"zones", "zones", []string{cycles + acrossZones, puts + acrossZones, crowdedPuts + acrossZones, gets + acrossZones}},
	{"million", "million", []string{memory, expiryLateness, indexedCount}},
	{"flood", "flood", []string{floodRate, putsInFlood}},
}

const plotNote = "A bar is the median of the rounds, and its line their range. A ratio is median (least-most); under 1, paygrid is behind."

// plot writes the plots of the scenarios that ran. It keeps the file of one that lacks a figure or a
// system, since the rest would flatter.
func (r *report) plot(folder string, notes io.Writer) error {
	for _, p := range plots {
		var panels []chart.Panel
		for _, name := range p.figures {
			if t := r.table(name); len(t.rows) > 0 {
				panels = append(panels, t.panel())
			}
		}
		if len(panels) == 0 {
			continue
		}
		path := filepath.Join(folder, p.file+".svg")
		systems := scenarios[slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == p.scenario })].systems
		if len(panels) < len(p.figures) || len(panels[0].Bars) < len(systems) {
			fmt.Fprintf(notes, "Left %s as it is: this run lacks some of its figures or systems.\n", path)
			continue
		}
		svg, err := chart.SVG(plotNote, panels...)
		if err == nil {
			err = os.WriteFile(path, svg, 0o644)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(notes, "Wrote %s.\n", path)
	}
	return nil
}

func (t table) panel() chart.Panel {
	p := chart.Panel{Title: fmt.Sprintf("%s (%s; %s is better)", t.name, t.unit, t.better), Remarks: t.rows[0].system.name + " is ahead by"}
	for i, each := range t.rows {
		sorted := each.samples.sorted()
		p.Bars = append(p.Bars, chart.Bar{
			Name: each.system.name, Label: rounded(median(sorted)), Remark: t.ahead(i), Ours: strings.HasPrefix(each.system.name, paygrid.name),
			Least: sorted[0], Median: median(sorted), Most: sorted[len(sorted)-1],
		})
	}
	return p
}
