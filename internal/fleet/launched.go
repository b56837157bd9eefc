package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/nats-io/nats.go"
)

// tunnelBanner marks the start of NATS traffic on an agent's output. Anything before it came from a login script.
const tunnelBanner = "knee agent tunnel\n"

// A launchInfo is the first line of a launched agent's input, so that the token is on
// no command line.
type launchInfo struct {
	Name, Fleet, Token string
	// URL is empty if NATS is to be reached through the agent's input and output.
	URL string
}

// Launched serves the one run of the controller that started this process. The
// end of in means that the controller has gone, and stops the load at once.
func (a *Agent) Launched(ctx context.Context, in io.Reader, out io.Writer) error {
	input := bufio.NewReader(in)
	var info launchInfo
	line, err := input.ReadBytes('\n')
	if err != nil || json.Unmarshal(line, &info) != nil {
		return errors.New("--launched is for agents that knee run starts: use --nats URL")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	options, sink := []nats.Option{nats.Token(info.Token)}, io.Discard
	if info.URL == "" {
		near, far := net.Pipe()
		defer far.Close()
		sink = far
		options = append(options, nats.InProcessServer(tunnel{near}), nats.NoReconnect())
		fmt.Fprint(out, tunnelBanner)
		go io.Copy(out, far) //nolint:errcheck // the end of the input says the same
	}
	go func() {
		_, _ = io.Copy(sink, input)
		cancel(errOrphaned)
	}()
	if a.conn, err = connect(info.URL, options...); err != nil {
		return err
	}
	defer a.conn.Close()
	a.Name, a.fleet = info.Name, fleetSubject(info.Fleet)
	_, err = a.serveOne(ctx, "")
	return err
}

type tunnel struct{ conn net.Conn }

func (t tunnel) InProcessConn() (net.Conn, error) { return t.conn, nil }
