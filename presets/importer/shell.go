package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	shell "mvdan.cc/sh/v3/syntax"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
)

var (
	errUnclosed = errors.New("a quote in the command is not closed")
	errShell    = errors.New("the command needs a shell for its pipe, redirection or substitution: take that out, or put it in quotes")
)

// Split cuts a pasted command into words, as the shell that it was written for does. It runs nothing.
func Split(text string, inputs option.Inputs) ([]string, error) {
	text = strings.TrimPrefix(strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")), "$ ")
	if isForCmd(text) {
		return splitCmd(text, inputs)
	}
	var words []*shell.Word
	for word, err := range shell.NewParser().WordsSeq(strings.NewReader(text)) {
		// The parser's own errors may quote a secret.
		if err != nil && strings.Contains(err.Error(), "closing quote") {
			return nil, errUnclosed
		} else if err != nil || substitutes(word) {
			return nil, errShell
		}
		words = append(words, word)
	}
	variables := expand.FuncEnviron(func(name string) string {
		value, _ := inputs.LookupEnv(name)
		return value
	})
	fields, err := expand.Fields(&expand.Config{Env: variables, NoUnset: true}, words...)
	if unset, ok := errors.AsType[expand.UnsetParameterError](err); ok {
		return nil, fmt.Errorf("the command uses $%.40s, which is not set: export it first", unset.Node.Param.Value)
	} else if err != nil {
		return nil, errShell
	}
	return fields, nil
}

// substitutes reports whether a word needs a command run, a sum worked out or braces expanded.
func substitutes(word *shell.Word) (found bool) {
	shell.Walk(word, func(node shell.Node) bool {
		switch node.(type) {
		case *shell.CmdSubst, *shell.ProcSubst, *shell.ArithmExp:
			found = true
		}
		return !found
	})
	braced := *word
	shell.SplitBraces(&braced)
	return found || slices.ContainsFunc(braced.Parts, func(part shell.WordPart) bool {
		_, expands := part.(*shell.BraceExp)
		return expands
	})
}

var (
	quotedText = lazyregexp.New(`'[^']*'|"(?s:\\.|[^"\\])*"`)
	// Browsers put a caret before special characters even within quotes, where cmd.exe would keep it.
	browserCarets = lazyregexp.New(`(?s)\s\^"|\^%\^|%\^\w|\^\\\^"|\^\{.*\^\}|\^\[.*\^\]|\w\^@\w`)
	cmdVariable   = lazyregexp.New(`%[A-Za-z_]\w*%`)
)

// isForCmd tells a command for cmd.exe from one for bash, by what stands outside its quotes.
func isForCmd(text string) bool {
	outline := quotedText.ReplaceAllStringFunc(text, func(quoted string) string { return quoted[:1] })
	has := func(mark string) bool { return strings.Contains(outline, mark) }
	switch {
	case has(` ^"`), has("^\n"):
		return true
	case has("'"), has("\\\n"), strings.Contains(text, `""$`):
		return false
	}
	return has(`""`) || has(`"%"`) || browserCarets.MatchString(text)
}

// splitCmd splits as cmd.exe and then a program's C runtime do. Within quotes,
// browsers have written a quote as "" or \", and a backslash as two.
func splitCmd(text string, inputs option.Inputs) (words []string, err error) {
	text = cmdVariable.ReplaceAllStringFunc(text, func(typed string) string {
		if value, set := inputs.LookupEnv(strings.Trim(typed, "%")); set {
			return value
		}
		return typed
	})
	if text, err = withoutCarets(text); err != nil {
		return nil, err
	}
	var word []byte
	inWord, quoted := false, false
	for i := 0; i < len(text); i++ {
		switch pair := text[i:min(i+2, len(text))]; {
		case pair == `\"`, quoted && (pair == `""` || pair == `\\`):
			i++
			word, inWord = append(word, text[i]), true
		case text[i] == '"':
			inWord, quoted = true, !quoted
		case quoted || text[i] != ' ' && text[i] != '\t':
			word, inWord = append(word, text[i]), true
		case inWord:
			words, word, inWord = append(words, string(word)), word[:0], false
		}
	}
	if quoted {
		return nil, errUnclosed
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, nil
}

// withoutCarets takes out cmd.exe's escapes. A caret at the end of a line joins the
// next one to it, and escapes its first character, so a line break is ^ and two of them.
func withoutCarets(text string) (string, error) {
	var plain []byte
	fromBrowser, quoted := browserCarets.MatchString(text), false
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '^' && (fromBrowser || !quoted):
			if i++; strings.HasPrefix(text[i:], "\n") {
				i++
			}
			if i == len(text) {
				return string(plain), nil
			}
			c = text[i]
		case c == '\n' && !quoted:
			c = ' '
		case !quoted && !fromBrowser && strings.IndexByte("&|<>", c) >= 0:
			return "", errShell
		}
		quoted = quoted != (c == '"' && !strings.HasSuffix(string(plain[max(len(plain)-1, 0):]), `\`))
		plain = append(plain, c)
	}
	return string(plain), nil
}
