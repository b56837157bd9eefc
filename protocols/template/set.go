package template

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
)

// Settings name the data file. A protocol's settings embed them.
type Settings struct {
	Data  option.File
	Order string
}

// Options binds --data and --data-order.
func (s *Settings) Options() []option.Option {
	return []option.Option{
		{Name: "data", Arg: "FILE", Help: "CSV file whose columns fill {COLUMN} placeholders", Set: option.Text(&s.Data)},
		{
			Name: "data-order", Arg: "ORDER", Default: "sequence", Choices: []string{"sequence", "random", "user"},
			Help: "how a request picks its row", Set: option.Text(&s.Order),
		},
	}
}

// A Set holds what the templates of one workload share. Its zero value has no data file.
type Set struct {
	data         *table
	rowKind      kind
	placeholders uint64

	agent, otherAgents uint64
	drawn              *atomic.Uint64 // nil while there is no placeholder
}

// Load reads the data file, if there is one.
func (s *Settings) Load(inputs option.Inputs) (*Set, error) {
	set := &Set{rowKind: cellInTurn}
	switch s.Order {
	case "random":
		set.rowKind = randomCell
	case "user":
		set.rowKind = cellOfUser
	}
	if s.Data == "" {
		return set, nil
	}
	text, err := s.Data.Read(inputs)
	if err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	}
	if set.data, err = readTable(string(s.Data), text); err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	}
	return set, nil
}

// Check is called once everything is compiled. It refuses a data file that nothing uses.
func (s *Set) Check() error {
	if s.data == nil || len(s.data.columns) > 0 {
		return nil
	}
	return fmt.Errorf("--data: no placeholder uses %s: write one of {%s} where its values should go",
		s.data.file, strings.Join(s.data.names(), "}, {"))
}

// Prepare gives this agent its share of the sequence. It is called from Workload.Prepare.
func (s *Set) Prepare(run protocol.Run) {
	index, count := run.Agent()
	s.agent, s.otherAgents = uint64(index), uint64(count-1)
}

// Draw sets the request's Key and Aux, if anything varies. It is safe on any shard.
func (s *Set) Draw(r *protocol.Request, random *rand.Rand) {
	if s.drawn == nil {
		return
	}
	// One counter for all shards leaves no gaps, so N requests use N rows once each.
	r.Key = (s.drawn.Add(1)-1)*(s.otherAgents+1) + s.agent
	r.Aux = random.Uint64()
}
