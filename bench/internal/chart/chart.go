// Package chart draws the benchmark's figures as bars in an SVG file.
package chart

import (
	"bytes"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A Panel is one figure, with a bar for each system.
type Panel struct {
	Title   string
	Remarks string // heads their column
	Bars    []Bar
}

// A Bar ends at the median, and has a whisker from the least to the most.
type Bar struct {
	Name, Label, Remark string
	Least, Median, Most float64
	Ours                bool
}

const (
	width                  vg.Length = 660
	margin                 vg.Length = 10
	names, labels, remarks vg.Length = 140, 55, 125 // the columns beside the bars
	rowHeight, headHeight  vg.Length = 17, 30
)

var (
	ink    = color.RGBA{0x1f, 0x23, 0x28, 0xff}
	ours   = color.RGBA{0x54, 0xae, 0xff, 0xff}
	theirs = color.RGBA{0xc4, 0xcb, 0xd3, 0xff}
	style  = text.Style{Color: ink, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}, YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
)

// SVG draws the panels one below the other, each to a scale of its own from zero, and the note below them.
func SVG(note string, panels ...Panel) ([]byte, error) {
	top := 2*margin + rowHeight
	for _, p := range panels {
		top += p.height()
	}
	page := vgsvg.New(width, top)
	all := draw.New(page)
	all.SetColor(color.White) // a reader's page may be dark
	all.Fill(all.Path())
	for _, p := range panels {
		area := draw.Canvas{Canvas: page, Rectangle: vg.Rectangle{Min: vg.Point{X: margin, Y: top - p.height()}, Max: vg.Point{X: width - margin, Y: top}}}
		if err := p.draw(area); err != nil {
			return nil, err
		}
		top = area.Min.Y
	}
	small := style
	small.Font.Size = 9
	all.FillText(small, vg.Point{X: margin, Y: margin + rowHeight/2}, note)
	var file bytes.Buffer
	_, err := page.WriteTo(&file)
	// Few readers have the font that the library names.
	return bytes.ReplaceAll(file.Bytes(), []byte("Liberation Sans"), []byte("Helvetica,Arial,sans-serif")), err
}

func (p Panel) height() vg.Length { return headHeight + rowHeight*vg.Length(len(p.Bars)) }

func (p Panel) draw(area draw.Canvas) error {
	title, left, right, head := style, area.Min.X, area.Max.X-remarks, area.Max.Y-headHeight+11
	title.Font.Size = 12
	area.FillText(title, vg.Point{X: left, Y: head}, p.Title)
	area.FillText(style, vg.Point{X: right, Y: head}, p.Remarks)
	area = draw.Crop(area, names, -labels-remarks, 0, -headHeight)

	axes := plot.New()
	axes.X.Min, axes.X.Max, axes.Y.Min, axes.Y.Max = 0, 0, 0.5-float64(len(p.Bars)), 0.5
	for _, b := range p.Bars {
		axes.X.Max = max(axes.X.Max, b.Most)
	}
	x, y := axes.Transforms(&area)
	for i, b := range p.Bars {
		bar, err := plotter.NewBarChart(plotter.Values{b.Median}, rowHeight-4)
		if err != nil {
			return err
		}
		bar.Horizontal, bar.XMin, bar.LineStyle.Width, bar.Color = true, float64(-i), 0, theirs
		if b.Ours {
			bar.Color = ours
		}
		bar.Plot(area, axes)
		middle := y(bar.XMin)
		area.StrokeLine2(draw.LineStyle{Color: ink, Width: 0.75}, x(b.Least), middle, x(b.Most), middle)
		area.FillText(style, vg.Point{X: left, Y: middle}, b.Name)
		area.FillText(style, vg.Point{X: x(b.Most) + 6, Y: middle}, b.Label)
		area.FillText(style, vg.Point{X: right, Y: middle}, b.Remark)
	}
	return nil
}
