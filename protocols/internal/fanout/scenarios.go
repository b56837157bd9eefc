// Package fanout accounts for messages that are sent once and received many times.
//
// Each shard has a [Tracker] for its own connections. A message carries a tag with its sender, send time and
// audience. When a tracker learns of a message, by receiving it or from the sender's notice, it expects one
// delivery for each of its members that was in the audience at the send time. So the totals do not depend on how
// connections are divided among shards and agents, and a delivery takes no lock.
package fanout

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
)

// A Scenario says whom a message is for.
type Scenario string

// The scenarios. The last two send nothing.
const (
	Echo       Scenario = "echo"
	Broadcast  Scenario = "broadcast"
	Group      Scenario = "group"
	Connection Scenario = "connection"
	User       Scenario = "user"
	Stream     Scenario = "stream" // any one member of a group
	Listen     Scenario = "listen"
	Hold       Scenario = "hold"
)

// usual are the scenarios of WebSocket, SignalR and Socket.IO.
var usual = []Scenario{Echo, Broadcast, Group, Connection, User, Listen, Hold}

const (
	defaultGroupSize = 10
	maxSlots         = 1 << slotBits
)

// Scenarios say who sends what to whom. A protocol's settings embed them.
type Scenarios struct {
	Mix        []Part           // indexed by Request.Op
	Weights    protocol.Weights // of Mix
	GroupSize  int
	Groups     int
	SkipSender bool
	// Grouped says that connections join groups, which listeners do when given a size or count.
	Grouped bool

	// OwnGroup is set if a message cannot name a group, and so goes to its sender's.
	OwnGroup bool
	// ByName is set if the target addresses a connection by its client name, not by an id.
	ByName bool
	// AckedEchoes is set if an echo's acknowledgement delivers it, so that a copy beside that is no duplicate.
	AckedEchoes bool
}

// A Part is one scenario of a mix.
type Part struct {
	Scenario Scenario
	Share    float64 // of the sends
}

// Options binds the options of a plan that has the usual scenarios.
func (p *Scenarios) Options() []option.Option {
	scenario := p.ScenarioOption("", usual...)
	scenario.Default, scenario.Basic, scenario.Help = string(Echo), true, listOf(usual)+"; or a mix such as echo=9,group=1"
	return slices.Concat([]option.Option{scenario}, p.GroupOptions(), []option.Option{
		{Name: "skip-sender", Help: "the target leaves the sender out of a broadcast or group", Set: option.Switch(&p.SkipSender)},
	})
}

// ScenarioOption binds the choice among some scenarios.
func (p *Scenarios) ScenarioOption(help string, offered ...Scenario) option.Option {
	parse := func(text string) ([]Part, error) { return parseMix(text, offered) }
	return option.Option{Name: "scenario", Arg: "LIST", Help: help + ": " + listOf(offered), Set: option.Parsed(&p.Mix, parse)}
}

// GroupOptions binds the options that divide connections into groups.
func (p *Scenarios) GroupOptions() []option.Option {
	return []option.Option{
		{Name: "group-size", Arg: "N", Help: "connections in each group (10 unless --groups is given)", Set: option.Count(&p.GroupSize, 1, maxSlots)},
		{Name: "groups", Arg: "N", Help: "number of groups, which share the connections", Set: option.Count(&p.Groups, 1, maxSlots)},
	}
}

func listOf(scenarios []Scenario) string {
	names := make([]string, len(scenarios))
	for i, scenario := range scenarios {
		names[i] = string(scenario)
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

func parseMix(text string, offered []Scenario) ([]Part, error) {
	var plan Scenarios
	var total float64
	for item := range strings.SplitSeq(text, ",") {
		name, weight, weighted := strings.Cut(strings.ReplaceAll(item, ":", "="), "=")
		part := Part{Scenario: Scenario(strings.ToLower(strings.TrimSpace(name))), Share: 1}
		if !slices.Contains(offered, part.Scenario) {
			return nil, fmt.Errorf("no scenario %q: choose %s", name, listOf(offered))
		}
		if plan.Has(part.Scenario) {
			return nil, fmt.Errorf("%s is named twice: give it one weight", part.Scenario)
		}
		if weighted {
			var err error
			part.Share, err = units.ParseNumber(strings.TrimSuffix(strings.TrimSpace(weight), "%"))
			if err != nil || part.Share == 0 || part.Share > 1e12 {
				return nil, fmt.Errorf("the weight of %s must be a number above 0, as in echo=9,group=1", part.Scenario)
			}
		}
		plan.Mix, total = append(plan.Mix, part), total+part.Share
	}
	for i := range plan.Mix {
		plan.Mix[i].Share /= total
	}
	if len(plan.Mix) > 1 && plan.Silent() {
		return nil, errors.New("listen and hold send nothing, so they cannot be part of a mix")
	}
	if len(plan.Mix) > 1 && plan.Has(Stream) {
		return nil, errors.New("a consumer waits on its stream, so stream cannot be part of a mix")
	}
	return plan.Mix, nil
}

// Check refuses options that contradict each other, and fills in the weights and the group size.
func (p *Scenarios) Check() error {
	p.Weights = nil
	for _, part := range p.Mix {
		p.Weights.Add(part.Share)
	}
	grouped := p.GroupSize > 0 || p.Groups > 0
	switch p.Grouped = grouped || p.Has(Group, Stream); {
	case p.GroupSize > 0 && p.Groups > 0:
		return errors.New("give --group-size or --groups, not both")
	case grouped && !p.Has(Group, Stream) && !p.Silent():
		return errors.New("--group-size and --groups need --scenario group")
	case !grouped && p.Has(Stream):
		p.Groups = 1
	case !grouped:
		p.GroupSize = defaultGroupSize
	}
	return nil
}

// Has reports whether the mix holds any of these scenarios.
func (p *Scenarios) Has(wanted ...Scenario) bool {
	return slices.ContainsFunc(p.Mix, func(part Part) bool { return slices.Contains(wanted, part.Scenario) })
}

// Silent reports whether nothing is sent.
func (p *Scenarios) Silent() bool { return p.Has(Listen, Hold) }

// FansOut reports whether the plan needs a TrackerSet. Echo alone is request and reply.
func (p *Scenarios) FansOut() bool { return p.Has(Broadcast, Group, Connection, User, Stream) }

// Operations names the parts of the mix.
func (p *Scenarios) Operations() []string {
	names := make([]string, len(p.Mix))
	for i, part := range p.Mix {
		names[i] = string(part.Scenario)
	}
	return names
}

// String describes the plan in a few words.
func (p *Scenarios) String() string {
	names := p.Operations()
	if p.Has(Stream) && p.Groups > 1 {
		return units.Count(p.Groups) + " streams"
	} else if p.Has(Stream) && p.Groups == 0 {
		return "streams of " + units.Count(p.GroupSize) + " consumers"
	}
	if i := slices.Index(names, string(Group)); i >= 0 && p.Groups > 0 {
		names[i] = units.Count(p.Groups) + " groups"
	} else if i >= 0 {
		names[i] = "groups of " + units.Count(p.GroupSize)
	}
	return strings.Join(names, " + ")
}

// GroupOf returns the group of a slot. It does not depend on the number of connections, so
// changing that moves nobody.
func (p *Scenarios) GroupOf(slot int) int {
	if p.Groups > 0 {
		return slot % p.Groups
	}
	return slot / p.GroupSize
}

// FirstInGroup reports whether a slot is the lowest of its group, and so the last to be retired.
func (p *Scenarios) FirstInGroup(slot int) bool {
	return slot < p.Groups || p.Groups == 0 && slot%p.GroupSize == 0
}

// EveryoneName is the name under which a target knows the audience of a broadcast.
const EveryoneName = "all"

// AppendGroupName appends the name under which a target knows a group.
func AppendGroupName(buf []byte, group int) []byte {
	return strconv.AppendInt(append(buf, "group"...), int64(group), 10)
}

// AppendClientName appends the name under which a target knows a slot's user.
func AppendClientName(buf []byte, slot int) []byte {
	return strconv.AppendInt(append(buf, "cli"...), int64(slot), 10)
}
