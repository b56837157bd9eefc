package attach

import (
	"context"
	"encoding/gob"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/presets/plan"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// idle is a controller that only remembers its load.
type idle struct {
	mu       sync.Mutex
	snapshot engine.Snapshot
}

func (c *idle) SetLoad(load engine.Load) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := load.Validate(0)
	if err == nil {
		c.snapshot.Load = load
	}
	return err
}

func (c *idle) Snapshot() engine.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.snapshot
}

func (c *idle) Stop(context.Context) engine.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.snapshot.Phase = engine.Done
	return c.snapshot
}

func useFolder(t *testing.T) string {
	t.Setenv("XDG_STATE_HOME", testrig.ShortDir(t))
	dir, err := folder()
	testrig.Check(t, err)
	return dir
}

// offer serves a run as the command line does: until it has ended and is saved.
func offer(t *testing.T, id int) {
	target := engine.TargetSnapshot{URL: "sim://"}
	target.Total.Latency.Record(596 * time.Millisecond)
	run := session.Start(&idle{snapshot: engine.Snapshot{RunSnapshot: engine.RunSnapshot{Phase: engine.Running, Load: engine.DefaultLoad()}, Targets: []engine.TargetSnapshot{target}}}, session.Config{About: session.About{Title: "title"}})
	server, err := listen(id, run, plan.Plan{})
	testrig.Check(t, err)
	var closing sync.WaitGroup
	closing.Go(func() {
		<-run.Done()
		server.Close(SaveResult{Saved: "saved.json"})
	})
	t.Cleanup(func() {
		run.Stop(context.Background())
		closing.Wait()
	})
}

func attachTo(t *testing.T, id int) *Client {
	c, err := Dial(id)
	testrig.Check(t, err)
	t.Cleanup(c.Close)
	return c
}

func TestSeveralClientsShareARun(t *testing.T) {
	useFolder(t)
	offer(t, 1)
	first, second := attachTo(t, 1), attachTo(t, 1)
	if got := first.State().Targets[0].Total.Latency.Max(); got != 596*time.Millisecond || first.State().Title != "title" {
		t.Errorf("got a latency of %v and %+v", got, first.State().About)
	}

	testrig.Check(t, errors.Join(first.Set(session.Setting{Knob: engine.Rate, Value: 2000}), first.Pause(true)))
	set := func(c *Client) bool { return c.State().Snapshot.Load.Rate == 2000 && c.State().Snapshot.Load.Paused }
	if !set(first) {
		t.Error("a change does not show at once for the client that made it")
	}
	testrig.Wait(t, "the other client to see it", func() bool { return set(second) })

	if err := second.Set(session.Setting{Knob: engine.Pipeline, Value: 1e9}); err == nil || !strings.Contains(err.Error(), "pipeline must be") {
		t.Errorf("a refusal arrived as %v", err)
	}

	if phase := second.Stop(t.Context()).Snapshot.Phase; phase != engine.Done {
		t.Errorf("after Stop the run is %s", phase)
	}
	<-first.Done()
	if ending, ok := first.Ending(); !ok || ending.Saved != "saved.json" {
		t.Errorf("the other client heard %+v, %v", ending, ok)
	}
	if err := first.Pause(false); !errors.Is(err, engine.ErrEnded) {
		t.Errorf("a change after the end: %v", err)
	}
}

func TestStaleSocketsAreRemoved(t *testing.T) {
	dir := useFolder(t)
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketPath(dir, 5)})
	testrig.Check(t, err)
	dead.SetUnlinkOnClose(false)
	dead.Close()
	offer(t, 10)
	offer(t, 9)

	if ids, err := IDs(); err != nil || !slices.Equal(ids, []int{9, 10}) {
		t.Errorf("got runs %v, %v", ids, err)
	}
	if _, err := os.Stat(socketPath(dir, 5)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the stale socket: %v", err)
	}
	if _, err := Dial(5); !errors.Is(err, ErrNoRun) {
		t.Errorf("attaching to it: %v", err)
	}
}

func TestOnlyTheOwnerCanReachARun(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has access lists in place of modes")
	}
	dir := useFolder(t)
	offer(t, 1)
	for _, path := range []string{dir, socketPath(dir, 1)} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	testrig.Check(t, os.Chmod(dir, 0o755))
	if _, err := IDs(); err == nil || !strings.Contains(err.Error(), "chmod 700") {
		t.Errorf("a folder that others can open: %v", err)
	}
}

func TestALongStateFolderStillGetsASocket(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", filepath.Join(t.TempDir(), strings.Repeat("long", 40)))
	dir, err := folder()
	testrig.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	offer(t, 4194304)
	attachTo(t, 4194304)
}

func TestARunOutlivesBadClients(t *testing.T) {
	dir := useFolder(t)
	offer(t, 1)
	connect := func() net.Conn {
		conn, err := dial(socketPath(dir, 1))
		testrig.Check(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	_, _ = connect().Write([]byte("GET / HTTP/1.1\r\n\r\n"))

	newer, answer := connect(), update{}
	err := errors.Join(gob.NewEncoder(newer).Encode(request{Version: version + 1, Operation: stop}), gob.NewDecoder(newer).Decode(&answer))
	if err != nil || !strings.Contains(answer.Refusal, "another version") {
		t.Errorf("another version got %q, %v", answer.Refusal, err)
	}
	c := attachTo(t, 1)
	if err := c.Set(session.Setting{Knob: 99}); err == nil || c.State().Snapshot.Phase != engine.Running {
		t.Errorf("an unknown knob: %v, and the run is %s", err, c.State().Snapshot.Phase)
	}
}
