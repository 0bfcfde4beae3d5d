// Chart draws tpool's ratio to the best peer on each row of tpool-bench's JSON.
//
//	chart [-o FILE.svg|FILE.png] REPORT.json
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"image/color"
	"log"
	"math"
	"os"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
)

type report struct {
	CPUs    int
	Results []result
}

type result struct {
	Workload string
	Threads  int
	Distance string
	BestPeer string `json:"best_peer"`
	Ratio    float64
}

const rowHeight = 14 // in points

var (
	ahead  = color.RGBA{R: 0x2b, G: 0x7b, B: 0xba, A: 0xff}
	behind = color.RGBA{R: 0xd9, G: 0x6c, B: 0x1e, A: 0xff}
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("chart: ")
	out := flag.String("o", "bench.svg", "the `file` to write; its extension picks the format")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: chart [-o FILE] REPORT.json")
	}
	r, err := read(flag.Arg(0))
	if err != nil {
		log.Fatalf("%v (make bench writes the report)", err)
	}
	if err := draw(r, *out); err != nil {
		log.Fatal(err)
	}
}

// read keeps the rows that have a peer, with the worst first, since a plot counts from the bottom.
func read(path string) (r report, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	r.Results = slices.DeleteFunc(r.Results, func(row result) bool { return row.Ratio <= 0 })
	if len(r.Results) == 0 {
		return r, fmt.Errorf("%s: no row has a peer", path)
	}
	slices.SortStableFunc(r.Results, func(a, b result) int { return cmp.Compare(b.Ratio, a.Ratio) })
	return r, nil
}

// draw plots the ratios' logarithms, so that bars grow from 1 and half is as long as double.
func draw(r report, path string) error {
	p := plot.New()
	p.Title.Text = fmt.Sprintf("tpool against the best peer on each row, on %d CPUs", r.CPUs)
	p.Title.Padding = rowHeight
	p.X.Label.Text = "tpool's time or memory over the peer's (less is better)"
	p.X.Tick.Marker = plot.TickerFunc(powersOfTwo)
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = nil, color.Gray{Y: 0xdd}
	p.Add(grid)

	var names []string
	for i, row := range r.Results {
		if err := addBar(p, float64(i), row); err != nil {
			return err
		}
		name := row.Workload
		if slices.ContainsFunc(r.Results, func(o result) bool { return o.Workload == name && o.Threads != row.Threads }) {
			name = fmt.Sprintf("%s, %d threads", name, row.Threads)
		}
		if row.Distance != "" {
			name += ", " + row.Distance
		}
		names = append(names, name)
	}
	p.NominalY(names...)
	margin := max(p.X.Max-p.X.Min, 2) / 5 // for the labels
	p.X.Min, p.X.Max = p.X.Min-margin, p.X.Max+margin
	return p.Save(8*vg.Inch, vg.Inch+vg.Length(rowHeight*len(names)), path)
}

func addBar(p *plot.Plot, y float64, row result) error {
	x := math.Log2(row.Ratio)
	bar, err := plotter.NewBarChart(plotter.Values{x}, rowHeight*3/4)
	if err != nil {
		return err
	}
	label, err := plotter.NewLabels(plotter.XYLabels{
		XYs:    plotter.XYs{{X: x, Y: y}},
		Labels: []string{fmt.Sprintf("%.3g of %s", row.Ratio, row.BestPeer)},
	})
	if err != nil {
		return err
	}
	bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, y, behind, 0
	label.TextStyle[0].YAlign, label.Offset.X = text.YCenter, 3
	if row.Ratio <= 1 {
		bar.Color, label.TextStyle[0].XAlign, label.Offset.X = ahead, text.XRight, -3
	}
	p.Add(bar, label)
	return nil
}

func powersOfTwo(lo, hi float64) (ticks []plot.Tick) {
	for x := math.Ceil(lo); x <= hi; x++ {
		label := fmt.Sprint(math.Exp2(x))
		if x < 0 {
			label = fmt.Sprint("1/", math.Exp2(-x))
		}
		ticks = append(ticks, plot.Tick{Value: x, Label: label})
	}
	return ticks
}
