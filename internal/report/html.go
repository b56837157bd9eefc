package report

import (
	_ "embed"
	"errors"
	"html/template"
	"io"
	"math"
	"slices"

	"github.com/tsenart/vegeta/v12/lib/plot"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

var (
	//go:embed page/page.html
	pageLayout string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/charts.js
	pageScript string
)

// page is what the template is given.
type page struct {
	*Report
	Verdict   panel
	Tiles     [][]line // by target
	Names     []string
	Panels    [][]panel // by target, then those of the whole run
	Script    template.JS
	Style     template.CSS
	MachineIs string
	HeatMap   *heatMap
	Curves    [][][]int // by target, the steps that each line joins
}

func (r *Report) writeHTML(w io.Writer) error {
	layout, script, style, err := pageParts()
	if err != nil {
		return err
	}
	m := r.Machine
	p := page{
		Report: r, Verdict: r.verdict(), Script: script, Style: style,
		MachineIs: listed(m.Host, m.OS+"/"+m.Arch, m.Kernel, m.CPU, plural(m.Cores, "core"), units.Bytes(m.Memory)),
	}
	if r.IsTable() {
		t := r.Table()
		p.Verdict, p.HeatMap = r.tableVerdict(t), r.heatMapOf(t)
		p.Panels = [][]panel{{r.bestOfRows(t)}, {r.cellsPanel(t)}}
		p.Panels[1][0].Title = "Cells"
	}
	slices.Reverse(p.Verdict.Lines) // on a page the answer comes first
	if best := slices.IndexFunc(p.Verdict.Lines, func(l line) bool { return l.Label == "Best" }); best == 1 && r.IsTable() {
		slices.Reverse(p.Verdict.Lines[:2])
	}
	sideBySide := r.sideBySide()
	at := 0
	if r.Search != nil || r.Sweep || r.Failure != "" {
		at = 1
	}
	p.Verdict.Lines = slices.Insert(p.Verdict.Lines, at, slices.Concat(sideBySide.Lines, r.why())...)
	for i, t := range r.Targets {
		p.Names, p.Tiles = append(p.Names, r.name(i)), append(p.Tiles, r.tiles(t))
		p.Curves = append(p.Curves, r.curves(t))
		p.Panels = append(p.Panels, r.targetPanels(i, math.MaxInt32))
	}
	p.Panels = append(p.Panels, []panel{sideBySide, r.fleet(math.MaxInt32), r.published()})
	for i := range p.Panels {
		p.Panels[i] = slices.DeleteFunc(p.Panels[i], panel.empty)
	}
	return layout.Execute(w, p)
}

// pageParts returns what the pages of a run and of a comparison share.
func pageParts() (*template.Template, template.JS, template.CSS, error) {
	// vegeta's module is here for its copy of uPlot, the chart library.
	script, scriptErr := readAsset("uPlot.min.js")
	style, styleErr := readAsset("uPlot.min.css")
	layout, err := template.New("page").Funcs(template.FuncMap{"clean": redact.Clean}).Parse(pageLayout)
	return layout, template.JS(script + pageScript), template.CSS(style + pageStyle), errors.Join(scriptErr, styleErr, err)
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

// tiles gives a target's headline figures. After a search they are those of the load found,
// since the whole run's are a blend of every load that was tried.
func (r *Report) tiles(t TargetReport) []line {
	figures, rate, of := t.Figures, t.Throughput, ""
	if found := r.foundStep(t); found != nil {
		figures, rate, of = found.Figures, found.Throughput, " at the load found"
	}
	return []line{
		{"throughput" + of, r.rate(rate), plain},
		{"p50" + of, figures.ranked(stats.P50), plain},
		{"p99" + of, figures.ranked(stats.P99), toneIf(figures.ranked(stats.P99) == noReply, bad)},
		{"errors" + of, units.Percent(figures.Requests.ErrorShare()), toneIf(figures.Requests.Errors() > 0, bad)},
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
			Failed: s.Outcome == string(search.Fail), Best: s.Best, Unconfirmed: r.unconfirmed(s),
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
