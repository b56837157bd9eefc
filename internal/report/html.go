package report

import (
	"embed"
	"errors"
	"html/template"
	"io"
	"math"
	"slices"
	"time"

	"github.com/tsenart/vegeta/v12/lib/plot"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

var (
	//go:embed page/*.html
	layouts embed.FS
	//go:embed page/page.css
	pageStyle string
	//go:embed page/charts.js
	pageScript string
)

// A frame holds what the HTML pages of a run and of a comparison share. C is the data for
// the template named by Kind, and D the data for the chart script.
type frame[C, D any] struct {
	Kind, Heading string
	Date          time.Time
	Verdict       panel
	Content       C
	Data          D
	Curves        [][][]int // by target, the steps that each line joins; nil without charts
	Script        template.JS
	Style         template.CSS
}

func (f frame[C, D]) write(w io.Writer) error {
	// vegeta's module is here for its copy of uPlot, the chart library.
	script, scriptErr := readAsset("uPlot.min.js")
	style, styleErr := readAsset("uPlot.min.css")
	layout, err := template.New("frame.html").Funcs(template.FuncMap{"clean": redact.Clean}).ParseFS(layouts, "page/frame.html", "page/"+f.Kind+".html")
	if err := errors.Join(scriptErr, styleErr, err); err != nil {
		return err
	}
	f.Script, f.Style = template.JS(script+pageScript), template.CSS(style+pageStyle)
	return layout.Execute(w, f)
}

type page struct {
	*Report
	Tiles     [][]line // by target
	Names     []string
	Panels    [][]panel // by target, then those of the whole run
	MachineIs string
	HeatMap   *heatMap
}

func (r *Report) writeHTML(w io.Writer) error {
	m := r.Machine
	p := &page{Report: r, MachineIs: listed(m.Host, m.OS+"/"+m.Arch, m.Kernel, m.CPU, units.Plural(m.Cores, "core"), units.Bytes(m.Memory))}
	f := frame[*page, *Report]{Kind: "page", Heading: r.Title(), Date: r.Started, Verdict: r.verdict(), Content: p, Data: r}
	if r.IsTable() {
		t := r.Table()
		f.Verdict, p.HeatMap = r.tableVerdict(t), r.heatMapOf(t)
		p.Panels = [][]panel{{r.bestOfRows(t)}, {r.cellsPanel(t)}}
		p.Panels[1][0].Title = "Cells"
	}
	slices.Reverse(f.Verdict.Lines) // on a page the answer comes first
	if best := slices.IndexFunc(f.Verdict.Lines, func(l line) bool { return l.Label == "Best" }); best == 1 && r.IsTable() {
		slices.Reverse(f.Verdict.Lines[:2])
	}
	sideBySide := r.sideBySide()
	at := 0
	if r.Search != nil || r.Sweep || r.Failure != "" {
		at = min(1, len(f.Verdict.Lines))
	}
	f.Verdict.Lines = slices.Insert(f.Verdict.Lines, at, slices.Concat(sideBySide.Lines, r.why())...)
	for i, t := range r.Targets {
		p.Names, p.Tiles = append(p.Names, r.name(i)), append(p.Tiles, r.tiles(t))
		if !r.IsTable() {
			f.Curves = append(f.Curves, r.curves(t))
		}
		p.Panels = append(p.Panels, r.targetPanels(i, math.MaxInt32))
	}
	p.Panels = append(p.Panels, []panel{sideBySide, r.fleet(math.MaxInt32), r.published()})
	for i := range p.Panels {
		p.Panels[i] = slices.DeleteFunc(p.Panels[i], panel.empty)
	}
	return f.write(w)
}

func readAsset(name string) (string, error) {
	file, err := plot.Assets.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	return string(content) + "\n", err
}

// tiles gives a target's key figures. A search or a sweep that chose no load has none, since
// the whole run's are a blend of every load that was tried.
func (r *Report) tiles(t TargetReport) []line {
	work, of := "throughput", ""
	switch {
	case r.foundStep(t) != nil:
		of = " at the load found"
	case r.bestOfSweep(t) != nil:
		of = " at the best step"
	case r.Search != nil || r.Sweep:
		return nil
	}
	if t.FanOut {
		work = "deliveries"
	} else if t.JourneyTotal != nil {
		work = "journeys"
	}
	key := r.keyFiguresOf(t)
	median, tail := latencyText(key.ranked.value(stats.P50)), latencyText(key.ranked.value(stats.P99))
	return []line{
		{work + of, r.rate(key.out), plain},
		{"p50" + of, median, plain},
		{"p99" + of, tail, toneIf(tail == noReply, bad)},
		{"errors" + of, units.Percent(key.errors), toneIf(key.errors > 0, bad)},
	}
}

// curves returns the lines through a target's steps, as indexes.
func (r *Report) curves(t TargetReport) [][]int {
	var points []session.CurvePoint
	var indexes []int
	for i, s := range t.Steps {
		if !s.Settled || s.Ranked == nil {
			continue
		}
		indexes = append(indexes, i)
		points = append(points, session.CurvePoint{
			Load: s.Load.engineLoad(), FanOut: t.FanOut, Seconds: s.Seconds, Tail: s.rankedValue(stats.P99),
			Failed: s.Outcome == search.Fail, Best: s.Best, Unconfirmed: r.unconfirmed(s),
		})
	}
	lines := append([][]int{}, session.Curves(points)...)
	for _, line := range lines {
		for i, point := range line {
			line[i] = indexes[point]
		}
	}
	return lines
}
