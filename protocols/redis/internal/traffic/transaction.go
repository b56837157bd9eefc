package traffic

import (
	"errors"
	"slices"
)

// transactionOf joins commands into one line between MULTI and EXEC, so that its keys are
// drawn as those of one command are.
func transactionOf(lines []line) (line, error) {
	joined := line{name: "MULTI", weight: 1, words: []string{"MULTI"}, lengths: []int{1}}
	for _, l := range lines {
		if l.weight != 1 {
			return joined, errors.New("a transaction sends each --command once: leave out weight=")
		}
		if l.name != "" {
			joined.name = l.name
		}
		if l.pattern != nil {
			joined.pattern = l.pattern
		}
		joined.words, joined.lengths = append(joined.words, l.words...), append(joined.lengths, len(l.words))
	}
	joined.words, joined.lengths = append(joined.words, "EXEC"), append(joined.lengths, 1)
	return joined, nil
}

// commands yields where each command of a line begins, and its arguments.
func (l *line) commands(yield func(start int, arguments []argument) bool) {
	lengths, start := l.lengths, 0
	if lengths == nil {
		lengths = []int{len(l.arguments)}
	}
	for _, length := range lengths {
		if !yield(start, l.arguments[start:start+length]) {
			return
		}
		start += length
	}
}

// Replies is the number of replies that a request gets: one, unless it is a transaction.
func (c *Command) Replies() int { return max(len(c.lengths), 1) }

// Split cuts the result of Arguments into its commands.
func (c *Command) Split(all []any) (commands [][]any) {
	for start, arguments := range c.commands {
		commands = append(commands, all[start:start+len(arguments)])
	}
	return commands
}

// keysAreAlike reports whether all keys differ only in their numbers, so that further ones
// can be drawn from the slot of the first.
func (c *Command) keysAreAlike() bool {
	return c.placeholders == nil && c.routed.nth == 0 && !slices.ContainsFunc(c.arguments, func(a argument) bool {
		return a.nth > 0 && (a.kind != key || a.text != c.routed.text || a.after != c.routed.after)
	})
}
