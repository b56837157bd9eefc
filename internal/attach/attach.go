// Package attach lets other processes of the same user watch and steer a run, over
// a Unix socket, and lets a run leave its terminal.
package attach

import (
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/presets/plan"
)

// version must rise with every incompatible change to the messages.
const version = 3

// exchangeTimeout bounds each exchange, so that a suspended process blocks no other.
const exchangeTimeout = 10 * time.Second

// A SaveResult says where a finished run's report was saved, and what went wrong in writing it.
type SaveResult struct {
	Saved   string // the path of the saved run
	Problem string // why some output could not be written
}

type operation int

const (
	watch operation = iota + 1
	set
	pause
	find
	cancelFind
	stop
	addWatch
	registerDashboard // a dashboard is open until this connection closes
	leaveRunning      // the run is left going on purpose
)

// A connection carries one request. Its answer is one update, or for watch a stream
// of them that closes with the SaveResult.
type request struct {
	Version   int
	Operation operation
	Settings  []session.Setting
	Paused    bool
	By        engine.Knob
	Target    int
	Source    string
}

type update struct {
	Refusal  string
	Detached bool
	Expiry   time.Time // when a paused run that has lost its terminal will end
	Plan     plan.Plan // without secrets; in the first update of a watch
	State    session.State
	Over     bool
	Ending   SaveResult
}
