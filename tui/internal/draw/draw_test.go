package draw

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/charmbracelet/lipgloss"
	"pgregory.net/rapid"
)

func painted(width, height int, paint func(Area)) string {
	var screen Screen
	paint(screen.Clear(width, height))
	return screen.Render(new(Theme))
}

func expect(t *testing.T, got string, want ...string) {
	t.Helper()
	if got != strings.Join(want, "\n") {
		t.Errorf("got\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}

func TestAPlotLabelsItsScaleAndLeavesGaps(t *testing.T) {
	gap := math.NaN()
	expect(t, painted(14, 2, func(a Area) {
		plot := NewPlot(a, Linear(7), func(v float64) string { return strconv.Itoa(int(v)) })
		plot.Shade([]float64{8, 8, 3.5, 3.5}, First)
		plot.Trace([]float64{gap, gap, gap, gap, 8, 8, gap, gap, 0, 0, 0, 0}, Second)
	}), "      8┤⣿ ⠉", "      0┤⣿⣿  ⣀⣀")
}

func TestATableCutsNamesAndThenDropsColumns(t *testing.T) {
	table := Table{Head: Heads("", "a", "b")}
	table.Add(Plain.Text("a rather long name of a row"), Plain.Text("1,000"), Plain.Text("2"))
	expect(t, painted(32, 3, func(a Area) { table.Draw(a.Box(nil)) }),
		"╭──────────────────────── a  b ╮",
		"│ a rather long nam…  1,000  2 │",
		"╰──────────────────────────────╯")
	expect(t, painted(26, 3, func(a Area) { table.Draw(a.Box(nil)) }),
		"╭───────────────────── a ╮",
		"│ a rather long …  1,000 │",
		"╰────────────────────────╯")
}

func TestScalesEndOnRoundNumbers(t *testing.T) {
	for _, c := range []struct {
		scale Scale
		ticks []float64
	}{
		{Linear(0), []float64{0, 0.25, 0.5, 0.75, 1}},
		{Linear(1900), []float64{0, 500, 1000, 1500, 2000}},
		{Logarithmic(13, 4100), []float64{10, 100, 1000, 5000}},
	} {
		got := slices.Sorted(slices.Values(c.scale.Ticks(5)))
		if !slices.EqualFunc(got, c.ticks, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
			t.Errorf("%+v has ticks %v, want %v", c.scale, got, c.ticks)
		}
	}
}

func TestAnyTextStaysTextInsideItsArea(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune("ab 接続\x1b\n\t\u009b\u202e\u0301µ😀")))
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(0, 12).Draw(t, "width")
		row := painted(width, 1, func(a Area) {
			for range 3 {
				a.Write(rapid.IntRange(-2, 12).Draw(t, "x"), 0, Plain.Text(text.Draw(t, "text")))
			}
		})
		steers := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf) }
		if lipgloss.Width(row) > width || strings.ContainsFunc(row, steers) {
			t.Fatalf("%q in %d cells", row, width)
		}
	})
}

func TestWrappingLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, width := rapid.StringOf(rapid.RuneFrom([]rune("abc 接"))).Draw(t, "text"), rapid.IntRange(2, 12).Draw(t, "width")
		var kept string
		for _, line := range Plain.Text(text).Wrap(width) {
			kept += painted(width, 1, func(a Area) { a.Write(0, 0, line) })
		}
		if strings.ReplaceAll(kept, " ", "") != strings.ReplaceAll(text, " ", "") {
			t.Fatalf("kept %q", kept)
		}
	})
}
