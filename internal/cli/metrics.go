package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/internal/metrics"
)

// A metricsFlag is no part of a plan, because a preset must not be able to open a port.
type metricsFlag struct {
	address string
	server  *metrics.Server
}

func (m *metricsFlag) option() option.Option {
	return option.Option{Name: "metrics", Arg: "HOST:PORT", Help: "serve the figures to Prometheus, such as on localhost:9464", Set: func(address string) error {
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
			return errors.New("write HOST:PORT, such as localhost:9464, or :9464 to let other machines in")
		}
		m.address = address
		return nil
	}}
}

func (m *metricsFlag) listen() (closePort func(), err error) {
	if m.address == "" {
		return func() {}, nil
	}
	if m.server, err = metrics.Listen(m.address); err != nil {
		return nil, usageError(fmt.Errorf("--metrics: %w: choose a free port, and an address of this machine", err))
	}
	fmt.Fprintln(os.Stderr, "Metrics are at", m.server.URL())
	return m.server.Close, nil
}

func (m *metricsFlag) follow(state func() session.State) {
	if m.server != nil {
		m.server.Follow(state)
	}
}

// awaitScrape keeps the final figures up until Prometheus has them, or a signal comes.
func (m *metricsFlag) awaitScrape(ctx context.Context) {
	if m.server != nil && ctx.Err() == nil {
		fmt.Fprintf(os.Stderr, "Waiting up to %s for a last scrape of the metrics; Ctrl-C ends that.\n", units.Duration(m.server.ScrapeTimeout()))
		m.server.AwaitScrape(ctx)
	}
}
