package tui

import (
	"slices"

	"github.com/knee/knee/tui/internal/draw"
)

// The screen, from the top. Only the body changes with the view.
//
//	header, and tabs if there is height
//	knobs | knee itself | the target's readings
//	body
//	status: what limits the load, the objective, a search, a ramp
//	keys, or a prompt
const (
	knobsHeight = 7
	// Under these sizes the knobs shrink to a line.
	leastBoxedWidth, leastBoxedHeight = 44, 17
	leastChartHeight                  = 5
	bothChartsHeight                  = 11 // with a row for each percentile
	mostStatusRows                    = 8
	errorsFromHeight                  = 34
	tabsFromHeight                    = 28
)

type view struct {
	name string
	draw func(draw.Area)
}

func (d *dashboard) views() []view {
	views := []view{
		{"overview", d.drawOverview},
		{"curve", d.drawCurveView},
		{"histogram", d.drawHistogramView},
		{"tables", d.drawTablesView},
		{"resources", d.drawResourcesView},
		{errorsView, d.drawErrorsView},
	}
	if d.hasJourneys() {
		views = slices.Insert(views, 1, view{"journeys", d.drawJourneysView})
	}
	if d.state.Table != nil {
		views = slices.Insert(views, 1, view{cellsView, d.drawCellsView})
	}
	if len(d.state.Snapshot.Agents) > 0 {
		views = append(views, view{"fleet", d.drawFleetView})
	}
	return views
}

func (d *dashboard) viewAt(offset int) view {
	views := d.views()
	return views[cycle(d.view, offset, len(views))]
}

func (d *dashboard) drawScreen(screen draw.Area) {
	body := screen
	// The footer is drawn last: its hints depend on whether the status was cut.
	defer d.drawFooter(body.CutBottom(pick(screen.H > 2 || d.prompt != nil, 1, 0)).Inset(1, 0))
	d.drawHeader(body.CutTop(1))
	if screen.H >= tabsFromHeight {
		d.drawTabs(body.CutTop(1))
	}
	if len(d.targets()) == 0 {
		body.Notice("starting")
		return
	}
	// A table's knobs cannot be turned, so on a short screen its cells get their room.
	if screen.W >= leastBoxedWidth && screen.H >= pick(d.viewAt(0).name == cellsView, errorsFromHeight, leastBoxedHeight) {
		d.drawTop(&body)
	} else {
		knobs := d.knobLine().Wrap(screen.W - 2)
		body.CutTop(min(len(knobs), max(body.H-1, 1))).Inset(1, 0).WriteLines(knobs)
	}
	// The overview has a panel for errors only on a tall screen.
	withErrors := (d.view != 0 || screen.H < errorsFromHeight) && d.viewAt(0).name != errorsView
	rows := min(max(body.H/4, body.H-bothChartsHeight), mostStatusRows)
	if d.viewAt(0).name == cellsView {
		rows = min(rows, max(body.H/5, 1), 4)
	} else if answered := d.state.Search != nil && !d.state.Searching(); d.view == 0 && (answered || len(d.whyStatus()) > 0) {
		rows = max(rows, min(body.H/2, mostStatusRows)) // a search's answer and its reason get more rows
	}
	var status []draw.Line
	status, d.statusCut = fitStatuses(d.statuses(withErrors), screen.W-2, rows)
	if d.viewAt(0).name == cellsView { // a fixed height, so that the tiles do not move
		status = append(status, make([]draw.Line, max(rows-len(status), 0))...)
	}
	body.CutBottom(min(len(status), body.H-1)).Inset(1, 0).WriteLines(status)
	if body.H < leastChartHeight || body.W < leastBoxedWidth {
		var lines []draw.Line
		for _, line := range d.briefFigures() {
			lines = append(lines, line.Wrap(body.W-2)...)
		}
		body.Inset(1, 0).WriteLines(pick(len(lines) <= body.H, lines, d.briefFigures()))
	} else {
		d.viewAt(0).draw(body)
	}
	switch d.overlay {
	case helpOverlay:
		d.drawHelp(screen)
	case statusOverlay:
		d.drawWholeStatus(screen)
	}
}

// drawTop takes the knobs and the gauges off the top of the body.
func (d *dashboard) drawTop(body *draw.Area) {
	const leastGauges = 29
	top := body.CutTop(knobsHeight)
	readings := d.readingGauges()
	panels := pick(len(readings) > 0, 2, 1)
	plain, noted := d.knobsWidth()
	width := pick(top.W >= noted+panels*(leastGauges+10), noted, plain)
	d.drawKnobs(top.CutLeft(pick(top.W < width+leastGauges-6, top.W, width)))

	if len(readings) > 0 && top.W >= 2*leastGauges {
		forTwo := pick(d.paired(), min(top.W-leastGauges, 60), 0)
		drawGauges(top.CutRight(max(top.W/2, top.W-60, forTwo)), d.readingsTitle(), readings)
	} else if len(readings) > 0 {
		// With room for one panel the target has it, and knee's own gauges have a row.
		strip, gauges := d.ownTitle(), d.ownGauges()[2:]
		if top.Empty() {
			strip, gauges = d.readingsTitle(), readings
		}
		if drawGauges(top, d.readingsTitle(), readings); d.view == 0 {
			drawGaugeStrip(body.CutTop(1).Inset(1, 0), strip, gauges)
		}
		return
	}
	if top.W >= 110 {
		d.drawTotals(top.CutRight(top.W / 2))
	}
	d.drawOwnGauges(top)
}

func (d *dashboard) drawOverview(a draw.Area) {
	if d.holding() {
		if d.Height() >= errorsFromHeight {
			d.drawErrors(a.CutBottom(min(max(len(d.causes()), 1)+2, a.H/4)))
		}
		d.drawHolding(a)
		return
	}
	if d.hasStreams() && !d.hasJourneys() && d.drawStreams(&a) {
		return
	}
	if d.hasJourneys() {
		if d.drawJourneys(&a); a.H < leastChartHeight {
			a.Inset(1, 0).WriteLines(d.briefFigures())
			return
		}
	}
	switch {
	case d.Height() < errorsFromHeight:
	case d.hasJourneys() && a.H < 4*leastChartHeight:
		if len(d.causes()) > 0 {
			d.drawErrors(a.CutBottom(min(len(d.causes())+2, a.H/3)))
		}
	case a.W >= 170:
		side := a.CutRight(a.W * 3 / 8)
		d.drawErrors(side.CutBottom(min(max(2*len(d.causes()), 1)+2, side.H/4)))
		d.drawCurve(side.CutTop(side.H * 3 / 5))
		d.drawHistogram(side)
		section := d.mainSection()
		section.draw(a.CutBottom(min(len(section.Rows)+2, a.H/4)))
	default:
		d.drawBottomStrip(a.CutBottom(a.H * 3 / 10))
	}
	if a.H >= 2*leastChartHeight {
		d.drawThroughput(a.CutTop(pick(a.H < 16, a.H/2, a.H*9/20)))
	} else {
		a.CutTop(1).Inset(1, 0).WriteLines(d.briefFigures())
	}
	d.drawLatency(a)
}

func (d *dashboard) drawBottomStrip(a draw.Area) {
	pick(len(d.causes()) > 0, d.drawErrors, d.drawHistogram)(a.CutRight(a.W * 2 / 5))
	if slices.ContainsFunc(d.targets(), func(t target) bool { return len(t.Endpoints) > 0 }) {
		d.mainSection().draw(a)
		return
	}
	d.drawCurve(a)
}

// briefFigures stands in for the charts where there is no room for them.
func (d *dashboard) briefFigures() (lines []draw.Line) {
	for _, t := range d.targets() {
		line := draw.Join(" ", draw.Bold.Text(d.rate(t.Rate)),
			draw.Muted.Text("p99"), latency(t.Recent.Percentile(99)),
			draw.Muted.Text("p50"), latency(t.Recent.Percentile(50)),
			draw.Muted.Text("errors"), errorShare(t.Recent), draw.Muted.Text("· "+lastWindow(t.Window)))
		lines = append(lines, d.tagged(t, line))
	}
	return lines
}
