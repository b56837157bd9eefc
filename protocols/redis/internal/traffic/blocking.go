package traffic

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// forever is how long a command with a time-out of 0 may block.
const forever = time.Duration(math.MaxInt64)

// blocks returns how long a command asks the server to wait for something to reply with.
func (l *line) blocks() time.Duration {
	at, unit := len(l.arguments)-1, time.Second
	switch l.verb() {
	case "BLPOP", "BRPOP", "BRPOPLPUSH", "BLMOVE", "BZPOPMIN", "BZPOPMAX":
	case "BLMPOP", "BZMPOP":
		at = 1
	case "WAIT", "WAITAOF":
		unit = time.Millisecond
	case "XREAD", "XREADGROUP":
		at, unit = afterReadOption(l.words, "BLOCK"), time.Millisecond
	default:
		return 0
	}
	if at == 0 || at >= len(l.arguments) {
		return 0
	}
	// A placeholder does not parse, and counts as forever.
	wait, _ := strconv.ParseFloat(l.arguments[at].text, 64)
	if !(wait > 0 && wait < 1e9) {
		return forever
	}
	return time.Duration(wait * float64(unit))
}

// Blocks returns how long each operation may block, or nil if none does.
func (p *CommandSet) Blocks() []time.Duration {
	blocks := make([]time.Duration, len(p.parts))
	for i, part := range p.parts {
		blocks[i] = part.blocks()
	}
	if slices.Max(blocks) == 0 {
		return nil
	}
	return blocks
}
