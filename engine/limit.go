package engine

// A LimitKind says what holds a load back.
type LimitKind string

// The kinds of limit. Only a search meets the ceiling.
const (
	NoLimit      LimitKind = ""
	TargetLimit  LimitKind = "target"
	KnobLimit    LimitKind = "knob"
	MachineLimit LimitKind = "machine"
	CeilingLimit LimitKind = "ceiling"
)

// A Limit names what keeps a run from its wanted load.
type Limit struct {
	Kind LimitKind
	Knob Knob   // of a KnobLimit
	Text string // one sentence, with what to do about it
}
