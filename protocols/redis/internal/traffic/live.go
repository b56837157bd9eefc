package traffic

import (
	"errors"
	"slices"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
)

// Live lists the options that can change during a run. The entries of a mix have settings of their own, so it has none.
func (p *CommandSet) Live() []protocol.LiveOption {
	size := protocol.LiveOption{Name: protocol.LiveSize.Name, Example: "of the values written: 1KB, 100..2KB"}
	switch {
	case p.parts[0].settings != p.Settings:
	case len(p.lines) == 0:
		return []protocol.LiveOption{size, {Name: "ratio", Example: "SET:GET, such as 1:10; a SET writes to the target"}}
	case slices.ContainsFunc(p.parts, func(part part) bool { return part.hasValue() }):
		return []protocol.LiveOption{size}
	}
	return nil
}

// LaterOperations names the write or read that a live change of --ratio could add.
func (p *CommandSet) LaterOperations() []string {
	if len(p.Live()) < 2 || len(p.parts) > 1 {
		return nil
	}
	return []string{p.builtInLines()[1].name}
}

// builtInLines returns the write and the read, with the plan's first operation first.
func (p *CommandSet) builtInLines() []line {
	write, read := p.writeLine(), p.readLine()
	write.name, read.name, read.pattern = write.verb(), read.verb(), &p.otherPattern
	if read.weight = p.gets; p.sets+p.gets == 0 {
		read.weight = 1
	}
	if p.parts[0].hasValue() {
		return []line{write, read}
	}
	return []line{read, write}
}

// Changed returns a copy of the plan with live options set. Its keys and operation indexes stay the same.
func (p *CommandSet) Changed(changes protocol.Changes) (*CommandSet, error) {
	s := *p.Settings
	s.space.Range, s.keysByFill = p.Keys(), false
	resized := false
	options := []option.Option{{Name: "size", Arg: "LIST", Set: func(text string) (err error) {
		s.sizes, err = parseSizes(text)
		resized = true
		return err
	}}}
	if len(p.lines) == 0 {
		options = append(options, option.Option{Name: "ratio", Arg: "SET:GET", Set: s.setRatio})
	}
	if err := changes.Apply(options...); err != nil {
		return nil, err
	}
	if resized && len(p.lines) == 0 && s.sets+s.gets == 0 {
		return nil, errors.New("a load that only reads gets the values that are stored: set a ratio with writes first, or use --vary size=A,B with --prefill")
	}
	changed := &CommandSet{Settings: &s, Placeholders: p.Placeholders, parts: slices.Clone(p.parts)}
	if len(p.lines) == 0 {
		lines := changed.builtInLines()
		changed.parts = []part{{line: lines[0]}, {line: lines[1]}}
	}
	for i := range changed.parts {
		changed.parts[i].settings = &s
	}
	if s.sizePattern == "key" && len(s.sizes.weighted) > 0 {
		return nil, s.check()
	}
	return changed, nil
}
