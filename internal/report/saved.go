package report

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
)

const savePeriod = 2 * time.Second

func runsFolder() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if state == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("there is no home folder for saved runs: set XDG_STATE_HOME")
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "knee", "runs"), nil
}

// An Autosaver keeps a run's saved report up to date, so that little is lost if knee is killed.
type Autosaver struct {
	name    string // sorts by time
	stop    func()
	running sync.WaitGroup
}

// NewAutosaver returns one that saves only when it is told to.
func NewAutosaver() *Autosaver {
	return &Autosaver{name: fmt.Sprintf("%s-%d.json", time.Now().UTC().Format("20060102-150405.000"), os.Getpid()), stop: func() {}}
}

// Save saves an unfinished report. It ignores errors: Finish reports one that persists.
func (k *Autosaver) Save(r *Report) { _, _ = k.save(r) }

// Autosave saves the run every few seconds until Finish.
func Autosave(state func() session.State, about About) *Autosaver {
	k, stopped := NewAutosaver(), make(chan struct{})
	k.stop = sync.OnceFunc(func() { close(stopped) })
	k.running.Go(func() {
		for wait := savePeriod / 2; ; wait = savePeriod {
			select {
			case <-stopped:
				return
			case <-time.After(wait):
				k.Save(New(state(), about))
			}
		}
	})
	return k
}

// Finish saves the run's last report and returns its path.
func (k *Autosaver) Finish(r *Report) (path string, err error) {
	k.stop()
	k.running.Wait()
	return k.save(r)
}

func (k *Autosaver) save(r *Report) (string, error) {
	folder, err := runsFolder()
	if err != nil {
		return "", err
	}
	var content bytes.Buffer
	path := filepath.Join(folder, k.name)
	if err = cmp.Or(r.WriteJSON(&content), os.MkdirAll(folder, 0o700)); err == nil {
		err = replaceFile(path, content.Bytes(), 0o600)
	}
	if err != nil {
		return "", fmt.Errorf("cannot save the run in %s: %w (XDG_STATE_HOME chooses the place)", redact.Clean(folder), withoutPath(err))
	}
	return path, nil
}

// SavedPaths lists the saved runs, newest first.
func SavedPaths() []string {
	folder, err := runsFolder()
	if err != nil {
		return nil
	}
	entries, _ := os.ReadDir(folder) // it is not there until the first run
	var paths []string
	for _, entry := range slices.Backward(entries) {
		if name := entry.Name(); strings.HasSuffix(name, ".json") && '0' <= name[0] && name[0] <= '9' {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}

// Saved is a run that was kept.
type Saved struct {
	Number int // 1 is the last
	Path   string
	Report *Report
}

// SavedBy reports whether the run is unfinished and was saved by the process with this PID.
func (s Saved) SavedBy(process int) bool {
	return s.Report.Partial && strings.HasSuffix(s.Path, fmt.Sprintf("-%d.json", process))
}

// Recent returns up to count of the newest saved runs that can be read.
func Recent(count int) (runs []Saved) {
	for i, path := range SavedPaths() {
		if len(runs) == count {
			break
		}
		if r, err := Open(path); err == nil {
			runs = append(runs, Saved{i + 1, path, r})
		}
	}
	return runs
}

// WriteList writes a line or two on each run.
func WriteList(w io.Writer, runs []Saved, style Style) error {
	b := panel{Table: textTable{Text: []int{1, 2}}}
	for _, run := range runs {
		r := run.Report
		b.Table.add(plain, strconv.Itoa(run.Number), r.Started.Local().Format("Jan _2 15:04"), listed(r.Title(), r.Headline()))
	}
	if len(runs) == 0 {
		b.say(plain, "", "No run has been saved yet.")
	}
	return style.write(w, []panel{b})
}
