package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/tlsio"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/dial"
)

const (
	roundTrips   = 5
	soonExpiring = 14 * 24 * time.Hour
	// leastDialTime is as in a run, where a short --timeout is meant for replies.
	leastDialTime = 5 * time.Second
)

// A TargetCheck tests each step of reaching one target.
type TargetCheck struct {
	Workload protocol.Workload // not yet prepared
	Dial     dial.Settings
	Timeout  time.Duration
	// Found is given each finding as it is made.
	Found func(Finding)
}

// Run checks DNS, TCP, TLS, the login and one request, and stops at the first failure. It returns the number
// of cluster primaries (1 without a cluster), since each gets the full connection count.
func (c TargetCheck) Run(ctx context.Context) (primaries int, ok bool) {
	// Skip the host checks for an indirect target, or a URL that does not parse, such as a socket's path.
	about := c.Workload.Describe()
	url, err := dial.ParseURL(about.URL, plan.Schemes())
	if err == nil && !about.Indirect && !c.checkHosts(ctx, url) {
		return 1, false
	}
	return c.probe(ctx)
}

// checkHosts reports whether any of the target's hosts can be reached.
func (c TargetCheck) checkHosts(ctx context.Context, url *dial.URL) (reached bool) {
	dialer, err := c.Dial.Dialer(url, option.System{})
	if err != nil {
		return c.fail("settings", err)
	}
	for index, server := range url.Servers {
		if c.lookUp(ctx, server.Host) && c.connect(ctx, dialer, index) && (!url.TLS || c.handshake(ctx, dialer, index)) {
			reached = true
		}
	}
	return reached
}

// step gives one look-up or connection the time that a run gives a connection.
func (c TargetCheck) step(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(c.Timeout, leastDialTime))
}

func (c TargetCheck) fail(subject string, err error) bool {
	c.Found(finding(Fail, subject, "%s", protocol.Cause(err)))
	return false
}

func (c TargetCheck) lookUp(ctx context.Context, host string) bool {
	if net.ParseIP(host) != nil || c.Dial.Rerouted() {
		return true
	}
	ctx, cancel := c.step(ctx)
	defer cancel()
	start := time.Now()
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return c.fail("name", err)
	}
	c.Found(finding(OK, "name", "%s is %s, in %s", host, strings.Join(addresses, ", "), units.Latency(time.Since(start))))
	return true
}

// connect also measures the round trip, which is what a TCP handshake takes.
func (c TargetCheck) connect(ctx context.Context, dialer *dial.Dialer, index int) bool {
	subject := "TCP"
	if c.Dial.UnixSocket != "" {
		subject = "socket"
	} else if c.Dial.Proxy.Given() {
		subject = "proxy"
	}
	var times []time.Duration
	for len(times) < roundTrips {
		ctx, cancel := c.step(ctx)
		link, err := dialer.Dial(ctx, dial.Options{Slot: index, Plain: true, Forwardable: true})
		cancel()
		if err != nil {
			return c.fail(subject, err)
		}
		if times = append(times, link.Connect); len(times) == 1 {
			c.Found(finding(OK, subject, "connected to %s", link.Socket.RemoteAddr()))
		}
		_ = link.Socket.Close()
	}
	c.Found(finding(OK, "round trip", "%s to %s, over %d connections", units.Latency(slices.Min(times)), units.Latency(slices.Max(times)), len(times)))
	return true
}

func (c TargetCheck) handshake(ctx context.Context, dialer *dial.Dialer, index int) bool {
	ctx, cancel := c.step(ctx)
	defer cancel()
	call := dial.Options{Slot: index, ALPN: plan.SchemeOf(c.Workload.Describe().URL).ALPN}
	link, err := dialer.Dial(ctx, call)
	if err != nil {
		return c.fail("TLS", err)
	}
	defer link.Socket.Close()
	state := link.Socket.(*tlsio.Conn).ConnectionState()
	c.Found(finding(OK, "TLS", "%s, %s, in %s", tls.VersionName(state.Version), tls.CipherSuiteName(state.CipherSuite), units.Latency(link.TLS)))

	leaf := state.PeerCertificates[0]
	f := finding(OK, "certificate", "issued by %s, expires %s", leaf.Issuer, leaf.NotAfter.Format(time.DateOnly))
	if c.Dial.Insecure {
		f.Text += ", not verified"
	}
	if c.Dial.Insecure || time.Until(leaf.NotAfter) < soonExpiring {
		f.Verdict = Note
	}
	c.Found(f)
	return true
}

// probe has the engine log in and make one request, as a run would.
func (c TargetCheck) probe(ctx context.Context) (primaries int, ok bool) {
	run, err := engine.Start(engine.Config{
		Workloads: []protocol.Workload{c.Workload}, Load: engine.Load{Users: 1, Connections: 1},
		Requests: 1, Timeout: c.Timeout, Threads: 1,
	})
	if err != nil {
		return 1, c.fail("login", err)
	}
	s := run.Snapshot()
	for ; s.Phase != engine.Done && ctx.Err() == nil && !listening(s); s = run.Snapshot() {
		time.Sleep(10 * time.Millisecond)
	}
	s = run.Stop(ctx)
	if s.Failure != "" || ctx.Err() != nil {
		c.Found(finding(Fail, "login", "%s", cmp.Or(s.Failure, "interrupted")))
		return 1, false
	}
	target := s.Targets[0]
	c.Found(finding(OK, "login", "ready for %s in %s", target.Protocol, units.Latency(target.Connections.Handshake.Max())))
	if !target.ListenOnly {
		c.Found(judgeRequest(target))
	}
	return max(target.Actual.Primaries, 1), target.ListenOnly || target.Total.Requests.OK > 0
}

func listening(s engine.Snapshot) bool {
	return len(s.Targets) > 0 && (s.Targets[0].ListenOnly && s.Targets[0].Connections.Opened > 0 || s.Targets[0].Total.Requests.Held > 0)
}

func judgeRequest(target engine.TargetSnapshot) Finding {
	if target.Total.Requests.OK == 0 {
		cause := "no answer"
		if len(target.Errors) > 0 {
			cause = target.Errors[0].Text
		}
		return finding(Fail, "request", "%s: %s", target.Summary, cause)
	}
	if target.Total.Service.Count() == 0 && len(target.Timers) > 0 {
		return finding(OK, "request", "%s: the stream has begun", target.Summary)
	}
	answer := "answered"
	if len(target.Statuses) > 0 {
		answer = "status " + target.Statuses[0].Name
	}
	return finding(OK, "request", "%s: %s in %s", target.Summary, answer, units.Latency(target.Total.Service.Max()))
}
