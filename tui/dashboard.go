package tui

import (
	"slices"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/tui/internal/draw"
	"github.com/knee/knee/tui/internal/terminal"
)

const (
	// Figures refresh twice a second and charts once, which keeps the output small enough for SSH.
	refreshEvery = 500 * time.Millisecond
	noticeLasts  = 5 * time.Second
	rowWindow    = 2 * time.Second
)

type refreshMsg struct{}

// dashboard is the bubbletea model. Its panels are methods, one to a file.
type dashboard struct {
	terminal.Canvas
	run     session.Run
	options Options
	exit    Exit

	state session.State
	// earlier is the state one to two rowWindows ago. Recent figures of shards and agents are
	// the change since then.
	earlier, nextEarlier session.State

	knob      engine.Knob
	view      int
	scroll    int
	scrolled  bool    // by hand, since the view was opened
	cause     causeID // whose samples the errors view shows
	zoom      zoom
	perMinute bool
	overlay   overlay
	statusCut bool // the last screen had no room for all of the status
	prompt    *prompt

	notice      draw.Line
	noticeUntil time.Time
}

func newDashboard(run session.Run, options Options, theme *draw.Theme) *dashboard {
	d := &dashboard{Canvas: terminal.Canvas{Theme: theme}, run: run, options: options, perMinute: run.State().PerMinute}
	d.refresh()
	if d.load().Rate > 0 {
		d.knob = engine.Rate
	}
	if d.state.Table != nil {
		d.view = slices.IndexFunc(d.views(), func(v view) bool { return v.name == cellsView })
	}
	return d
}

func (d *dashboard) Init() tea.Cmd {
	return tea.Tick(refreshEvery, func(time.Time) tea.Msg { return refreshMsg{} })
}

func (d *dashboard) Update(msg tea.Msg) (_ tea.Model, next tea.Cmd) {
	d.refresh()
	switch msg := msg.(type) {
	case refreshMsg:
		next = d.Init()
	case tea.WindowSizeMsg:
		d.Resize(msg)
	case tea.KeyMsg:
		for _, key := range terminal.Keys(msg) {
			if d.exit == 0 {
				d.press(key)
				d.refresh()
			}
		}
	}
	if d.exit != 0 {
		next = tea.Quit
	}
	return d, next
}

func (d *dashboard) View() string { return d.Paint(d.drawScreen) }

func (d *dashboard) refresh() {
	d.state = d.run.State()
	now := d.state
	switch {
	case now.Snapshot.Phase != d.nextEarlier.Snapshot.Phase, !now.Started.Equal(d.nextEarlier.Started): // the figures may have started again
		d.earlier, d.nextEarlier = now, now
	case now.Snapshot.Age-d.nextEarlier.Snapshot.Age >= rowWindow:
		d.earlier, d.nextEarlier = d.nextEarlier, now
	}
	if time.Now().After(d.noticeUntil) {
		d.notice = nil
	}
}

func (d *dashboard) load() engine.Load { return d.state.Snapshot.Load }

func (d *dashboard) say(ink draw.Ink, text string) {
	d.notice, d.noticeUntil = ink.Text(text), time.Now().Add(noticeLasts)
}

func (d *dashboard) showError(err error) {
	if err != nil {
		d.say(draw.Bad, err.Error())
	}
}
