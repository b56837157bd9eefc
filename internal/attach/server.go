package attach

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/fleet"
	"github.com/knee/knee/presets/plan"
)

const (
	refresh         = 250 * time.Millisecond
	maxRequestBytes = 64 << 10
	// closeTimeout is how long the end of a run waits for a client that does not read.
	closeTimeout = 2 * time.Second
)

// A Server serves a run on its Unix socket. A nil Server stands for a run that has no socket.
type Server struct {
	id       int
	path     string
	run      session.Run
	listener net.Listener
	plan     plan.Plan
	detached atomic.Bool

	// These concern only an orphan, which is a run that has lost its terminal.
	dashboards  atomic.Int32
	leftRunning atomic.Bool
	expiry      atomic.Pointer[time.Time]

	ending     SaveResult
	over       chan struct{}
	disconnect context.CancelFunc
	handlers   sync.WaitGroup
}

// Listen serves a run to this user's other processes, with the PID as its ID. The plan must hold no secrets.
func Listen(run session.Run, p plan.Plan) (*Server, error) { return listen(os.Getpid(), run, p) }

func listen(id int, run session.Run, p plan.Plan) (*Server, error) {
	dir, err := folder()
	if err != nil {
		return nil, err
	}
	s := &Server{id: id, path: socketPath(dir, id), run: run, plan: p, over: make(chan struct{})}
	// Listen under a temporary name and then rename, so that clients can treat a socket that refuses as stale.
	unready := s.path + "~"
	_ = os.Remove(unready)
	if s.listener, err = net.Listen("unix", unready); err != nil {
		return nil, fmt.Errorf("cannot open the run's socket: %w", err)
	}
	if err := cmp.Or(os.Chmod(unready, 0o600), os.Rename(unready, s.path)); err != nil {
		s.listener.Close()
		return nil, fmt.Errorf("cannot open the run's socket: %w", err)
	}
	var ctx context.Context
	ctx, s.disconnect = context.WithCancel(context.Background())
	s.handlers.Go(func() { s.accept(ctx) })
	return s, nil
}

func (s *Server) accept(ctx context.Context) {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(refresh) // the load may have used up the file descriptors
			continue
		}
		s.handlers.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			s.serve(conn)
		})
	}
}

func (s *Server) serve(conn net.Conn) {
	var r request
	_ = conn.SetReadDeadline(time.Now().Add(exchangeTimeout))
	if gob.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&r) != nil {
		return
	}
	out := gob.NewEncoder(conn)
	if err := s.handle(r); err != nil {
		_ = out.Encode(update{Refusal: err.Error()})
		return
	}
	next := s.update()
	switch r.Operation {
	case registerDashboard:
		s.dashboards.Add(1)
		defer s.dashboards.Add(-1)
		_, _ = out.Encode(next), conn.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, conn)
		return
	case watch:
		next.Plan = s.plan
	}
	for ; out.Encode(next) == nil && r.Operation == watch; next = s.update() {
		select {
		case <-time.After(refresh):
		case <-s.over:
			last := s.update()
			last.Over, last.Ending = true, s.ending
			_ = out.Encode(last)
			return
		}
	}
}

func (s *Server) update() update {
	return update{Detached: s.Detached(), Expiry: *cmp.Or(s.expiry.Load(), new(time.Time)), State: s.run.State()}
}

// Detached reports whether the run has left its terminal.
func (s *Server) Detached() bool { return s != nil && s.detached.Load() }

func (s *Server) handle(r request) error {
	if r.Version != version {
		return fmt.Errorf("run %d belongs to another version of knee: use that binary, or end it with kill %[1]d", s.id)
	}
	switch r.Operation {
	case watch, registerDashboard:
		return nil
	case leaveRunning:
		s.leftRunning.Store(s.Detached() && !s.run.State().Snapshot.Load.Paused)
		return nil
	case set:
		return s.run.Set(r.Settings...)
	case pause:
		if s.Detached() && s.dashboards.Load() == 0 { // from a script, so on purpose
			s.leftRunning.Store(!r.Paused)
		}
		return s.run.Pause(r.Paused)
	case find:
		return s.run.Find(r.By)
	case cancelFind:
		return s.run.CancelFind()
	case addWatch:
		return s.run.Watch(r.Target, r.Source)
	case stop:
		s.handlers.Go(func() { s.run.Stop(context.Background()) })
		return nil
	}
	return errors.New("the run does not know that request")
}

// Close tells whoever is attached how the run ended, and removes the socket. Call it
// after the report is saved, because knee ctl stop waits for it.
func (s *Server) Close(ending SaveResult) {
	if s == nil {
		return
	}
	_ = os.Remove(s.path)
	s.listener.Close()
	s.ending = ending
	close(s.over)
	defer s.disconnect()
	defer time.AfterFunc(closeTimeout, s.disconnect).Stop()
	s.handlers.Wait()
}

// Detach leaves the run going without its terminal, in a process that [Fork] made.
// It first waits until the run is under way; if it ends instead, Detach does
// nothing, so that the caller can say why on the terminal.
func (s *Server) Detach(ctx context.Context, out io.Writer) error {
	if s == nil {
		return errors.New("the run has no socket to be reached by")
	}
	explained := false
	for now := s.run.State().Snapshot; !underWay(now); now = s.run.State().Snapshot {
		if !explained && now.Age > 3*time.Second {
			explained = true
			fmt.Fprintf(out, "knee detaches once the run is under way. It is still %s.\n", cmp.Or(now.Progress.Task, string(now.Phase)))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.run.Done():
			return nil
		case <-time.After(refresh / 10):
		}
	}
	return leaveTerminal(func() {
		s.detached.Store(true)
		fmt.Fprintf(out, "Run %d goes on without this terminal.\n  knee attach %[1]d       brings the dashboard back\n  knee ctl stop %[1]d     ends it\n", s.id)
	})
}

// underWay reports whether the run is sending load or prefilling. Waiting for agents does not
// count, even if some have joined, since the next may still fail.
func underWay(s engine.RunSnapshot) bool {
	working := s.Progress.Done > 0 && s.Progress.Task != fleet.WaitingForAgents
	return s.Failure == "" && (s.Phase == engine.WarmingUp || s.Phase == engine.Running || working)
}
