package importer

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A syntax is a way to write flags.
type syntax int

const (
	gnu     syntax = iota // -ab, -c5, --name=value, and any unambiguous prefix of a name
	golang                // -name value, -name=false
	leading               // as golang, but flags end at the first operand
)

// A flagClass says how an untranslated flag is reported: as Lost if significant or unknown, or else in a note.
type flagClass int

const (
	significant flagClass = iota
	unknown
	harmless
	needless
	flagClasses
)

type flag struct {
	name   string
	valued bool
	class  flagClass
}

// spellings maps every way to write one of the tool's flags to that flag.
func (t tool) spellings() map[string]flag {
	all := map[string]flag{}
	for class, list := range map[flagClass]string{significant: t.flags, harmless: t.harmless, needless: t.needless} {
		for entry := range strings.FieldsSeq(list) {
			entry, valued := strings.CutSuffix(entry, "=")
			names := strings.Split(entry, "|")
			for _, name := range names {
				all[name] = flag{names[0], valued, class}
			}
		}
	}
	return all
}

type parser struct {
	*command
	syntax syntax
	flags  map[string]flag
	rest   []string
}

func (c *command) parse(t tool, words []string) {
	p := parser{c, t.syntax, t.spellings(), words}
	for len(p.rest) > 0 {
		switch word := p.next(); {
		case word == "--":
			c.operands, p.rest = append(c.operands, p.rest...), nil
		case len(word) > 1 && word[0] == '-':
			p.readFlag(word)
		case p.syntax == leading:
			c.operands, p.rest = append([]string{word}, p.rest...), nil
		default:
			c.operands = append(c.operands, word)
		}
	}
}

func (p *parser) next() string {
	word := p.rest[0]
	p.rest = p.rest[1:]
	return word
}

func (p *parser) readFlag(word string) {
	typed, value, attached := strings.Cut(word, "=")
	name := strings.TrimLeft(typed, "-")
	f, known := p.flags[name]
	// Accept a long name after one dash: published commands have that mistake.
	long := word[1] == '-' || known && len(name) > 1
	if p.syntax == gnu && !long {
		p.readLetters(word[1:])
		return
	}
	if !known && p.syntax == gnu {
		f, known = p.abbreviated(name)
	}
	switch {
	case typed == "--run" || typed == "--save":
		p.fail("%s is knee's own flag: put it before the tool's name", typed)
	case !known:
		p.skip(typed, attached)
	case f.valued && !attached:
		p.readValue(f, typed)
	case f.valued:
		p.add(f, typed, value)
	default:
		on, err := strconv.ParseBool(cmp.Or(value, "true"))
		if err != nil {
			p.fail("%s takes no value", typed)
		}
		p.add(f, typed, strconv.FormatBool(on))
	}
}

func (p *parser) readLetters(letters string) {
	for i, letter := range letters {
		typed, after := "-"+string(letter), letters[i+1:]
		switch f, known := p.flags[string(letter)]; {
		case !known:
			p.skip(typed, after != "")
			return
		case !f.valued:
			p.add(f, typed, "true")
		case after != "":
			p.add(f, typed, after)
			return
		default:
			p.readValue(f, typed)
		}
	}
}

func (p *parser) abbreviated(beginning string) (flag, bool) {
	var meant []flag
	for name, f := range p.flags {
		if strings.HasPrefix(name, beginning) && !slices.Contains(meant, f) {
			meant = append(meant, f)
		}
	}
	if len(meant) != 1 {
		return flag{}, false
	}
	return meant[0], true
}

func (p *parser) readValue(f flag, typed string) {
	if len(p.rest) == 0 {
		p.fail("%s needs a value", typed)
		return
	}
	p.add(f, typed, p.next())
}

// skip passes over an unknown flag, and the word after it if that looks like its value.
func (p *parser) skip(typed string, hasValue bool) {
	if p.syntax == leading {
		p.fail("unknown flag %.40s: what follows it could be its value or a command, so take it out", typed)
	}
	p.add(flag{class: unknown}, typed, "")
	if hasValue || len(p.rest) == 0 || strings.HasPrefix(p.rest[0], "-") || strings.Contains(p.rest[0], "://") {
		return
	}
	if mayBeTarget := len(p.rest) == 1 && !slices.ContainsFunc(p.operands, isAddress) && isAddress(p.rest[0]); !mayBeTarget {
		p.next()
	}
}

func isAddress(word string) bool { return strings.ContainsAny(word, ":/") || word == "localhost" }

func (p *parser) add(f flag, typed, value string) {
	p.uses = append(p.uses, &flagArg{flag: f, typed: typed, value: value})
}
