package bench

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

// BenchmarkDashboard measures what the overview sends to a terminal of 120 by 40, and the share
// of a core that it takes beyond the same run without it.
func BenchmarkDashboard(b *testing.B) {
	knee := testrig.NewKnee(b)
	saved, sent := filepath.Join(knee.Dir, "run.json"), filepath.Join(knee.Dir, "sent")
	run := []string{"demo", "--rate", "200", "--arrivals", "poisson", "--slo", "p99<5s", "-d", "20s", "--json", saved}
	cost := func() report.Generator {
		r, err := report.Open(saved)
		if err != nil {
			b.Fatal(err)
		}
		return r.Generator
	}
	for b.Loop() {
		knee.OK(run...)
		headless := cost()
		terminal := knee.Terminal(120, 40, run...)
		terminal.Tmux("pipe-pane", "cat > "+sent)
		terminal.WaitFor("0:10 of")
		terminal.Wait()
		shown := cost()
		output, err := os.Stat(sent)
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(output.Size())/1024/shown.Seconds, "KB/s")
		b.ReportMetric(100*(shown.CPUSeconds/shown.Seconds-headless.CPUSeconds/headless.Seconds), "%core")
	}
}
