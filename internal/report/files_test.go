package report

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
)

func TestCheckRefusesAndChangesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("old.json", []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	for outputs, want := range map[Outputs]string{
		{JSON: "old.json", CSV: "new.csv", HTML: Stdout}: "",
		{HTML: "missing/page.html"}:                      "its folder does not exist",
		{CSV: "."}:                                       "it is a folder",
		{JSON: "same", CSV: "./same"}:                    "both write to",
		{JSON: Stdout, Fortio: "/dev/stdout"}:            "both write to",
	} {
		if err := outputs.Check(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", outputs, err, want)
		}
	}
	files, _ := os.ReadDir(".")
	if old, _ := os.ReadFile("old.json"); len(files) != 1 || string(old) != "old" {
		t.Errorf("files %v, the old one holding %q", files, old)
	}
}

func TestReplacingKeepsLinkAndMode(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("real", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("real", "link"); err != nil {
		t.Skip("no symbolic links here:", err)
	}
	if err := (Outputs{JSON: "link"}).Write(reportOf(ended()), nil); err != nil {
		t.Fatal(err)
	}
	info, _ := os.Stat("real")
	if _, err := Open("real"); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the linked file has mode %v: %v", info.Mode(), err)
	}
}

func TestFullDiskCostsOnlyThatFile(t *testing.T) {
	if !isStream("/dev/full") {
		t.Skip("no /dev/full here")
	}
	var stdout bytes.Buffer
	err := Outputs{JSON: "/dev/full", CSV: Stdout}.Write(reportOf(ended(answered(1, ms))), &stdout)
	if err == nil || err.Error() != "--json: cannot write /dev/full: no space left on device" || stdout.Len() == 0 {
		t.Errorf("error %v, and %d bytes of CSV", err, stdout.Len())
	}
}

func TestSavedRunIsKeptUpToDate(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		saver := Autosave(func() session.State {
			state := ended(answered(1, ms))
			state.Snapshot.Phase, state.Snapshot.Measured = engine.Running, time.Since(start)
			return state
		}, About{})
		time.Sleep(6 * time.Second)
		if runs := Recent(5); len(runs) != 1 || !runs[0].Report.Interrupted || runs[0].Report.Seconds != 5 {
			t.Errorf("during the run: %+v", runs)
		}
		first, err := saver.Finish(reportOf(ended(answered(1, ms))))
		if err != nil {
			t.Fatal(err)
		}

		second, _ := Autosave(nil, About{}).Finish(reportOf(ended()))
		if err := os.WriteFile(filepath.Join(filepath.Dir(first), "9-damaged.json"), []byte("{"), 0o600); err != nil {
			t.Fatal(err)
		}
		runs := Recent(5)
		if len(runs) != 2 || runs[0].Path != second || runs[1].Path != first || runs[1].Number != 3 || runs[1].Report.Interrupted {
			t.Errorf("afterwards: %+v", runs)
		}
	})
}
