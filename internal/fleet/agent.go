package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/knee/knee/engine/redact"
)

// An Agent makes load for controllers. It opens no port, and takes every file and
// variable that a run needs from the controller's job.
type Agent struct {
	Name    string // empty for the host's name
	Version string
	Log     io.Writer

	conn  *nats.Conn
	fleet subject
}

var runID = regexp.MustCompile(`^\w{1,64}$`)

// Serve serves one run after another on the user's NATS, until ctx ends.
func (a *Agent) Serve(ctx context.Context, bus NATSConfig) (err error) {
	if a.conn, err = bus.connect(); err != nil {
		return err
	}
	defer a.conn.Close()
	if a.Name == "" {
		a.Name, _ = os.Hostname()
	}
	a.fleet = fleetSubject(bus.Fleet)
	a.logf("waiting for a run in fleet %s", bus.Fleet)
	for refused := ""; ctx.Err() == nil; {
		if refused, err = a.serveOne(ctx, refused); a.conn.IsClosed() {
			return fmt.Errorf("NATS closed the connection: %w", errors.Join(err, a.conn.LastError()))
		}
		if err != nil && ctx.Err() == nil {
			a.logf("%v", err)
		}
	}
	return nil
}

func (a *Agent) logf(format string, args ...any) {
	fmt.Fprintln(a.Log, time.Now().Format(time.TimeOnly), redact.Clean(fmt.Sprintf(format, args...)))
}

// serveOne waits to be invited to any run but skip, and takes part in it.
func (a *Agent) serveOne(ctx context.Context, skip string) (run string, err error) {
	runs := make(chan string, 1)
	subscription, err := listen(a.conn, a.fleet.invitation(), func(c invitation, _ string) {
		if c.Run != skip && runID.MatchString(c.Run) {
			select {
			case runs <- c.Run:
			default:
			}
		}
	})
	if err != nil {
		return "", err
	}
	closed := a.conn.StatusChanged(nats.CLOSED)
	defer a.conn.RemoveStatusListener(closed)
	select {
	case <-ctx.Done():
	case <-closed:
	case run = <-runs:
	}
	if err := subscription.Unsubscribe(); err != nil || run == "" {
		return "", err
	}
	joining, cancel := context.WithTimeoutCause(ctx, orphanTimeout, errOrphaned)
	defer cancel()
	subject := a.fleet.run(run)
	joined, err := ask[joinReply](joining, a.conn, subject.join(), joinRequest{rand.Text(), a.Name, hostID(), a.Version, messageVersion})
	switch {
	case err != nil:
		return run, err
	case joined.Refusal != "":
		return run, errors.New(joined.Refusal)
	case joined.Share.Of == 0:
		return run, nil
	}
	a.logf("joined a run as agent %d of %d", joined.Share.Index+1, joined.Share.Of)
	if err = (&agentRun{conn: a.conn, subject: subject, joined: joined}).serve(ctx); err == nil {
		a.logf("the run has ended")
	}
	return run, err
}

// hostID identifies a machine by host name and boot ID. Either alone is ambiguous: cloned
// VMs share the name, and containers the boot ID.
func hostID() string {
	name, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it
	return name + " " + string(boot)
}
