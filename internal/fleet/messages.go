// Package fleet spreads a run over many processes, over NATS. The controller invites agents,
// sends them the whole desired state with a sequence number, and adds up their reports. An
// agent resends each report until it is acknowledged.
package fleet

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/plan"
)

// messageVersion rises with any change to these messages. An invitation, a joinRequest
// and a joinReply must stay compatible, so that a mismatch of versions can be reported.
const messageVersion = 2

const (
	heartbeat = 500 * time.Millisecond
	// orphanTimeout is how long an agent goes on without hearing its controller.
	orphanTimeout = 10 * time.Second
	// jobChunk stays well below the 1 MB that a NATS server takes by default.
	jobChunk = 256 << 10
)

// A subject is the start of the NATS subjects of a fleet or of one of its runs.
type subject string

func fleetSubject(name string) subject { return subject("knee." + name) }

func (s subject) invitation() string    { return string(s) + ".call" }
func (s subject) run(id string) subject { return s + subject(".run."+id) }
func (s subject) join() string          { return string(s) + ".join" }
func (s subject) job() string           { return string(s) + ".job" }
func (s subject) clock() string         { return string(s) + ".clock" }
func (s subject) command() string       { return string(s) + ".command" }
func (s subject) report() string        { return string(s) + ".report" }
func (s subject) peers() string         { return string(s) + ".peers" }

// An invitation asks idle agents to join a run.
type invitation struct{ Run string }

type joinRequest struct {
	ID, Name string
	Host     string // the same for agents that share a machine
	Version  string
	Protocol int
}

// A joinReply answers a joinRequest.
type joinReply struct {
	Share   backend.Partition // zero if the run needs no more agents
	JobSize int
	Refusal string
}

// A Job is what an agent needs to build the run's workloads, with every file and
// variable that they use.
type Job struct {
	Plan   plan.Plan
	Inputs option.Recorded
	// These override the plan's values.
	Threads int
	Seed    uint64
}

type clockReading struct {
	Run  time.Duration
	Wall time.Time
}

// A command is the whole desired state, so a lost one does no harm. It is resent as the heartbeat.
type command struct {
	Number int // 0 before the first spec
	Spec   backend.LoadSpec
	Live   []int // the agents that share the load, by their indexes at the start
	Halt   bool
	// Files holds the present contents of the job's followed files.
	Files map[string][]byte `json:",omitempty"`
}

// A status is how far an agent has come.
type status uint8

const (
	preparing status = iota
	ready
	finished
)

// A report holds an agent's figures since its last report.
type report struct {
	Agent, Number           int
	Status                  status
	Collected               backend.Collected
	ClockOffset, ClockError time.Duration
}

// reportEvery slows the reports of a large fleet, which one controller must read.
func reportEvery(agents int) time.Duration {
	return max(100*time.Millisecond, time.Duration(agents)*2500*time.Microsecond)
}

func publish[T any](conn *nats.Conn, subject string, message T) {
	if data, err := json.Marshal(message); err == nil {
		_ = conn.Publish(subject, data) // every message is repeated, so one may be lost
	}
}

// listen gives handle the messages on a subject, and drops what does not decode.
func listen[T any](conn *nats.Conn, subject string, handle func(message T, reply string)) (*nats.Subscription, error) {
	return conn.Subscribe(subject, func(msg *nats.Msg) {
		var message T
		if json.Unmarshal(msg.Data, &message) == nil {
			handle(message, msg.Reply)
		}
	})
}

// ask repeats a request, which must be idempotent, until it is answered or ctx ends.
func ask[Answer, Question any](ctx context.Context, conn *nats.Conn, subject string, question Question) (answer Answer, err error) {
	data, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	for timeout := time.Second; ; timeout = min(2*timeout, 4*time.Second) {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		reply, err := conn.RequestWithContext(attempt, subject, data)
		cancel()
		if err == nil {
			return answer, json.Unmarshal(reply.Data, &answer)
		}
		select {
		case <-ctx.Done():
			return answer, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
