package cli

import (
	"path/filepath"
	"testing"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/presets/plan"
)

func TestACellsPublishedFiguresAreForItsRowAndItsAnswer(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	cmd := new(cobra.Command)
	flags := addPlanFlags(cmd)
	if err := cmd.ParseFlags([]string{"--preset", "signalr-capacity"}); err != nil {
		t.Fatal(err)
	}
	flags.setTargets([]string{"signalr+http://localhost/hub"})
	cell, err := flags.with(plan.Setting{Name: "row", Value: "broadcast"})
	if err != nil {
		t.Fatal(err)
	}
	got := cell.publishedFor(engine.DefaultLoad().With(engine.Connections, 2000))
	if len(got) != 2 || got[1].Name != "broadcast out, unit 2" || got[1].Value != "4000" {
		t.Errorf("got %+v", got)
	}
}

func TestSearchesOfATableShareADerivedObjective(t *testing.T) {
	own := plan.Plan{Find: true, Settings: []plan.Setting{{Name: "slo", Value: "p50<1s"}}}
	for want, p := range map[string]plan.Plan{"p99<10ms": {Find: true}, "p50<1s": own, "": {}} {
		if got, _ := withObjective(p, "p99<10ms").Get("slo"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestASavedPresetFindsItsFilesFromAnyDirectory(t *testing.T) {
	here, _ := filepath.Abs("show.go")
	for s, want := range map[plan.Setting]string{
		{Name: "data", Value: "show.go"}: here, {Name: "body", Value: "@show.go"}: "@" + here, {Name: "body", Value: "show.go"}: "show.go",
		{Name: "import-path", Value: "."}: filepath.Dir(here),
	} {
		if got := absoluteFile(s); got != want {
			t.Errorf("%s %s became %s", s.Name, s.Value, got)
		}
	}
}
