package template

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
)

// Settings name the data file. A protocol's settings embed them.
type Settings struct {
	Data  option.File
	Order string
	// Encoding is that of a file without a byte-order mark; nil is UTF-8.
	Encoding encoding.Encoding
	Off      bool
}

// Options binds the options of placeholders and data files.
func (s *Settings) Options() []option.Option {
	return []option.Option{
		{Name: "data", Arg: "FILE", Help: "CSV file whose columns fill {COLUMN} placeholders", Set: option.Text(&s.Data)},
		{
			Name: "data-order", Arg: "ORDER", Choices: []string{"sequence", "random", "user"},
			Help: "how a request picks its row; sequence, or with a login or journeys user", Set: option.Text(&s.Order),
		},
		{Name: "data-encoding", Arg: "NAME", Help: "encoding of a data file that is not UTF-8, such as windows-1252", Set: option.Parsed(&s.Encoding, parseEncoding)},
		{Name: "no-placeholders", Help: "send braces as they stand", Set: option.Switch(&s.Off)},
	}
}

func parseEncoding(name string) (encoding.Encoding, error) {
	e, err := htmlindex.Get(name)
	if err != nil {
		return nil, fmt.Errorf("%.40q is not an encoding: give a name such as windows-1252, shift_jis or utf-16le", name)
	}
	return e, nil
}

// decode converts the file to UTF-8, and fails rather than guess or drop a character.
func (s *Settings) decode(data []byte) (string, error) {
	text, err := option.DecodeAs(data, cmp.Or(s.Encoding, encoding.Nop))
	if err != nil {
		return "", fmt.Errorf("%w CSV, or name its encoding, as in --data-encoding windows-1252", err)
	}
	// A decoder writes U+FFFD for bytes that its encoding does not have.
	if good, _, bad := strings.Cut(text, "\ufffd"); bad && !utf8.Valid(data) {
		return "", fmt.Errorf("line %d is not in the file's encoding: check --data-encoding", strings.Count(good, "\n")+1)
	}
	return text, nil
}

// A Set holds what the templates of one workload share. Its zero value has no data file.
type Set struct {
	off          bool
	data         *csvFile
	rowKind      kind
	order        string
	placeholders uint64
	variables    *Variables // nil without a script
	uses         []Use

	agent, otherAgents uint64
	varies             bool
	drawn              *protocol.Sequence // nil unless a placeholder goes in order
	journeys           atomic.Uint64      // journeys that have taken a row
}

// Load reads the data file, if there is one.
func (s *Settings) Load(inputs option.Inputs) (*Set, error) {
	if loaded, ok := inputs.(loadedSet); ok {
		return loaded.set, nil
	}
	set := &Set{rowKind: cellInTurn, order: s.Order, off: s.Off}
	switch s.Order {
	case "random":
		set.rowKind = randomCell
	case "user":
		set.rowKind = cellOfUser
	}
	if s.Data == "" {
		return set, nil
	}
	if s.Off {
		return nil, errors.New("--data fills placeholders: leave out --no-placeholders")
	}
	data, err := s.Data.Read(inputs)
	if err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	}
	text, err := s.decode(data)
	if err != nil {
		return nil, fmt.Errorf("--data: %s %w", s.Data, err)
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

// Varies reports whether any text has a placeholder, other than a field.
func (s *Set) Varies() bool { return s.varies }

func (s *Set) use(k kind) {
	if s.varies = true; s.drawn == nil && (k == sequenceNumber || k == cellInTurn) {
		s.drawn = new(protocol.Sequence)
	}
}

// Draw sets the request's Key and Aux, if anything varies. It is safe on any shard.
func (s *Set) Draw(r *protocol.Request, shard protocol.Shard) {
	if s.Varies() {
		random := shard.Rand()
		r.Key, r.Aux = s.Next(random.Uint64(), shard.Take), random.Uint64()
	}
}

// Next returns the Key of the next request of a set that varies. Where anything goes in order,
// one sequence for all shards leaves no gaps, so N requests use N rows once each. Otherwise
// the Key is random, and the shards share nothing.
func (s *Set) Next(random uint64, take protocol.Taker) uint64 {
	if s.drawn == nil {
		return random >> 1 // a protocol may use the top bit
	}
	return take(s.drawn, 1)*(s.otherAgents+1) + s.agent
}

// HasValues reports whether the set has a data file or variables.
func (s *Set) HasValues() bool { return s.data != nil || s.variables != nil }

// Rows returns the number of rows in the data file, or 0 if none is in use.
func (s *Set) Rows() int {
	if s.data != nil {
		for _, column := range s.data.columns {
			return int(column.count())
		}
	}
	return 0
}
