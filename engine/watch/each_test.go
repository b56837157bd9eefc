package watch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
)

func TestEachProcessOfANameHasItsOwnFigures(t *testing.T) {
	name := fmt.Sprint("car", os.Getpid())
	program := filepath.Join(t.TempDir(), name)
	testrig.Check(t, os.Symlink(testrig.Need(t, "sh", "a shell"), program))
	start := func(args ...string) *testrig.Process {
		return testrig.Start(t, exec.Command(program, append([]string{"-c", "kill -STOP $$; :", "sh"}, args...)...))
	}
	start("--app-id", "caller")
	start("-app-id=callee")
	want := []string{fmt.Sprint(name, " ", start().PID()), name + " callee", name + " caller"}
	testrig.Wait(t, fmt.Sprint("the memory of ", want), func() bool {
		readings, _ := mustParse(t, "each:"+name).sample(t.Context())
		var got []string
		for _, r := range readings {
			if r.Name == stats.Memory && r.Value > 0 {
				got = append(got, r.Source)
			}
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}
