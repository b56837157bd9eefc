package tui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/tui/internal/draw"
)

const errorsView = "errors"

// pickedCause finds the cause whose samples are shown. Causes change places as they are counted.
func (d *dashboard) pickedCause(causes []cause) int {
	return max(slices.IndexFunc(causes, func(c cause) bool { return c.causeID == d.cause }), 0)
}

// openErrors opens the errors view or, if it is already open, moves to another cause.
func (d *dashboard) openErrors(step int) {
	if d.viewAt(0).name != errorsView {
		step = 0
	}
	d.show(slices.IndexFunc(d.views(), func(v view) bool { return v.name == errorsView }))
	if causes := d.causes(); len(causes) > 0 {
		d.cause = causes[cycle(d.pickedCause(causes), step, len(causes))].causeID
	}
}

func (d *dashboard) drawErrorsView(a draw.Area) {
	const listFromHeight, listFromWidth = 18, 150
	causes := d.causes()
	if len(causes) == 0 {
		a.Box(title("errors")).Notice("none")
		return
	}
	picked := d.pickedCause(causes)
	d.cause = causes[picked].causeID
	switch {
	case a.W >= listFromWidth:
		drawCauseList(a.CutLeft(a.W/3), causes, picked)
	case a.H >= listFromHeight:
		drawCauseList(a.CutTop(min(len(causes)+2, a.H/3)), causes, picked)
	}

	inside := a.Box(title("samples").Add(draw.Muted, pick(len(causes) > 1, fmt.Sprintf(" of cause %d of %d", picked+1, len(causes)), "")))
	lines := causes[picked].sampleLines(inside.W)
	d.scroll = max(min(d.scroll, len(lines)-inside.H), 0)
	inside.WriteLines(lines[d.scroll:])
	a.Footnote(draw.Join("  ", pick(len(causes) > 1, draw.Hint("e", "next cause"), nil),
		pick(d.scroll > 0, draw.Hint("k", "up"), nil), pick(d.scroll+inside.H < len(lines), draw.Hint("j", "more"), nil)))
}

func drawCauseList(a draw.Area, causes []cause, picked int) {
	inside, width := a.Box(title("errors").Add(draw.Muted, " by cause, whole run")), countWidth(causes)
	first := max(min(picked-inside.H/2, len(causes)-inside.H), 0)
	for i, c := range causes[first:] {
		row := inside.Row(i)
		row.CutLeft(2).Write(0, 0, pick(first+i == picked, (draw.Accent|draw.Bold).Text("▸"), nil))
		row.CutLeft(width).WriteRight(0, c.countText())
		row.Write(2, 0, c.text)
	}
}

// sampleLines marks what was sent with > and what came with <, as curl does.
func (c cause) sampleLines(width int) []draw.Line {
	lines := draw.Join(" × ", c.countText(), c.text).Wrap(width)
	if len(c.samples) == 0 {
		return append(lines, draw.Muted.Text("No sample: this error belongs to no request that was sent.").Wrap(width)...)
	}
	message := func(mark, text string) {
		ink := draw.Bold // the first line, then the headers, then the body
		for line := range strings.Lines(text) {
			line = strings.TrimSuffix(line, "\n")
			for _, part := range ink.Text(line).Wrap(width - 2) {
				lines = append(lines, append(draw.Accent.Text(mark+" "), part...))
			}
			ink = pick(line == "" || ink == draw.Plain, draw.Plain, draw.Muted)
		}
	}
	lines = append(lines, draw.Plain.Text(c.samples[0].Line).Wrap(width)...)
	for _, sample := range c.samples {
		lines = append(append(lines, nil), heading(sample).Wrap(width)...)
		if sample.Detail != "" {
			lines = append(lines, draw.Plain.Text(sample.Detail).Wrap(width)...)
		}
		message(">", sample.Request)
		message("<", sample.Reply)
	}
	return lines
}

func heading(sample backend.FailureSample) draw.Line {
	return draw.Warn.Text(sample.Time.Local().Format("15:04:05.000")).Add(draw.Muted, " "+sample.Circumstances())
}
