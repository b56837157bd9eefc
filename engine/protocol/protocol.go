// Package protocol is the contract between the engine and a protocol.
//
// A [Protocol] turns settings into a [Workload]. The engine gives each shard a
// [Worker] of that workload, which draws requests and dials [Link]s. A link is
// either a socket with a [Codec], or a [Caller] whose library owns the socket.
package protocol

import (
	"context"
	"time"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

// A Protocol is what a folder under protocols/ exports.
type Protocol struct {
	Name    string // as help and reports show it
	Schemes []Scheme
	New     func() Settings
	Fortio  FortioLabels // zero if Fortio's result file would list it by its statuses
}

// FortioLabels are the words for a protocol's run and its outcomes in Fortio's result file.
type FortioLabels struct{ RunType, Success, Failure string }

// Settings are a protocol's options for one target.
type Settings interface {
	// Options binds the options to this value.
	Options() []option.Option
	// Workload checks the settings and reads their files, without any traffic.
	// Its error is a usage error, and holds no secret.
	Workload(Target) (Workload, error)
}

// A Target is what a workload is made for.
type Target struct {
	URL    string // as typed; a port range is not something net/url accepts
	Inputs option.Inputs
	// Requests are a preset's named requests, for the protocols that take them.
	Requests []NamedRequest
}

// A NamedRequest is one weighted part of a mix. Its Settings are of the
// protocol's own type: the target's, with the request's own applied on top.
type NamedRequest struct {
	Name     string
	Weight   float64
	Settings Settings
}

// A Workload is the traffic for one target. It serves one run.
type Workload interface {
	// Describe may be called at any time before Prepare, and once more after it.
	Describe() Description
	// Prepare does what must precede the load: probe, discover, prefill. Its
	// error ends the run. ctx lasts as long as the run, for background work.
	Prepare(ctx context.Context, run Run) error
	// NewWorker is called once for each shard, after Prepare.
	NewWorker(Shard) Worker
}

// A Description tells the engine and the screens about a workload.
type Description struct {
	Protocol   string
	URL        string    // without secrets
	Summary    string    // a few words on the traffic, such as "GET 1 KB, 1M keys"
	Operations []string  // indexed by Request.Op; at least one
	Counters   []Counter // indexed as in Shard.Count
	Timers     []string  // their keys in the report, such as "first-byte"; indexed as in Shard.Time
	// Blocks holds, by operation, how long a request asks the target to wait before it
	// replies. Its time-out is longer by at least that. It may be nil.
	Blocks []time.Duration
	// Journeys, if there are any, are what falls due, and the operations are their requests.
	Journeys []Journey
	Login    *Login // nil unless users log in
	// Unauthenticated is the Request.Status with which the target asks for a new login, or 0.
	Unauthenticated uint16
	// Trace, if called before Prepare, makes the workload report all that it does to show, and send a
	// mix's requests in order. show may be called on any goroutine. Trace may be nil.
	Trace func(show func(Trace))
	// TracesRequests says that this includes the requests of the load, beside any setup and login.
	TracesRequests bool
	// Secrets are texts that must appear in no output. The engine takes them out
	// of causes and errors.
	Secrets []string
	// UserSecrets returns those that only one user has, such as its captured values and
	// cookies. It may be nil, and is safe on any goroutine.
	UserSecrets func(user int32) []string
	// Files indexes the values in the run's input files, which are masked like Secrets.
	Files *redact.Index

	// Local marks a target on the machine that makes the load.
	Local bool
	// Indirect marks a URL that is not the address to dial, so only the protocol can reach it.
	Indirect bool
	// Sessions marks connections that are sessions in their own right: they do
	// not grow with the rate, their window is unbounded under a rate or an interval
	// unless a pipeline is set, and losing an idle one is an error. Each belongs to one
	// user, and those beyond the number of users send nothing.
	Sessions bool
	// FanOut marks pub/sub: one send is delivered to many. Only as many connections as there are users
	// send; the rest only receive.
	FanOut bool
	// ListenOnly marks a workload that sends no requests.
	ListenOnly bool
	// ConnectionPerRequest marks links with a Codec that carry one request each, and are dialled for it.
	ConnectionPerRequest bool
	// Sockets is the number of files that one connection takes, if more than one.
	Sockets int
	// RequestBytes is about the size of the largest request, of which a connection
	// holds a copy while it sends. Shared bytes count for at most SharedBytes.
	RequestBytes int
	// Addresses is the number of distinct pairs of source and destination address
	// and port, if more than one. Each pair has its own range of local ports.
	Addresses int

	// Live lists the options that Change takes. Change checks all that have been set so far, also
	// on a workload that was never prepared. Its apply is called off the shards, after Prepare.
	Live   []LiveOption
	Change func(Changes) (apply func(), err error)
	// LaterOperations are those that only Change can add. Their indexes follow Operations.
	LaterOperations []string

	// Prefill describes the data that Prepare writes to the target, if any. A table of runs passes it to
	// later runs in the option [EarlierPrefill]. The next run skips its prefill if the two are equal and
	// KeepsPrefill says that the load does not change the data.
	Prefill      string
	KeepsPrefill bool

	// StatusName names a Request.Status. It may be nil.
	StatusName func(status int) string
	// Advise returns remarks on the figures so far, each a sentence. It may be nil,
	// and must work on a workload that was never prepared.
	Advise func(Totals) []string
	// Invalid is like Advise, but its sentence says why the latencies cannot be trusted,
	// and what to do. That ends the run without them, and without a verdict.
	Invalid func(Totals) string
}

// EarlierPrefill is the name of a hidden option, which a workload that has a Prefill declares.
// Its value is a JSON list of [PastPrefill], oldest first.
const EarlierPrefill = "earlier-prefill"

// A PastPrefill is the Prefill of an earlier run of a table. One that failed may have written any part of it.
type PastPrefill struct {
	Prefill string
	Failed  bool
}

// SharedBytes is about the most that a connection buffers of data given to AppendShared or WriteShared.
const SharedBytes = 256 << 10

// A Counter is a figure that a protocol defines.
type Counter struct {
	Name string // the key in the report's counters
	Unit stats.Unit
}

// Totals is what Description.Advise draws on.
type Totals struct {
	Measured    time.Duration // 0 once the load has changed, since no rate then describes the run
	Stats       stats.Stats
	Counters    []int64
	Connections int // at the peak
}

// Run is the engine as a workload sees it. Its methods are safe on any goroutine.
type Run interface {
	// Now reads the run's clock, which all shards and agents share.
	Now() time.Duration
	// Timeout is how long a reply or a delivery may take.
	Timeout() time.Duration
	// Seed is the same on all agents of a run.
	Seed() uint64
	// Agent says which of the run's agents this process is: 0 of 1 outside a fleet.
	Agent() (index, count int)
	// Peers reaches the same workload on the other agents. It is nil outside a fleet.
	Peers() Peers
	// Progress shows how far Prepare has come.
	Progress(task string, done, total int64)
	// SetEndpoints replaces the endpoints, of which there is at first one primary.
	// An endpoint keeps its index for the whole run.
	SetEndpoints([]Endpoint)
	// SetReadings replaces the target's own figures.
	SetReadings([]stats.Reading)
}

// Peers carries a workload's own messages between agents, in order but at most once.
type Peers interface {
	// Broadcast sends to every other agent. It does not block or keep message.
	Broadcast(message []byte)
	// Listen sets the function that is given their messages, one at a time.
	Listen(func(agent int, message []byte))
}

// An Endpoint is one server of a target. Each has the wanted number of connections.
type Endpoint struct {
	Name string
	Role Role
}

// A Role says what an endpoint is used for.
type Role uint8

// The roles of an endpoint.
const (
	RedirectOnly Role = iota // takes only requests that are redirected to it
	Primary                  // takes load, and adds a pipeline to each user's window
	Gone                     // its connections are retired and its waiting requests routed again
)
