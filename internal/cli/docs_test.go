package cli

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/knee/knee/presets"
	"github.com/knee/knee/presets/plan"
)

var update = flag.Bool("update", false, "rewrite the reference in docs/commands.md")

const referenceMark = "<!-- The rest is written by: go test ./internal/cli -run Reference -update -->\n"

func TestReferenceIsCurrent(t *testing.T) {
	path := filepath.Join("..", "..", "docs", "commands.md")
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	head, written, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), referenceMark)
	if want := reference(); *update {
		err = os.WriteFile(path, []byte(head+referenceMark+want), 0o644)
	} else if written != want {
		t.Error("docs/commands.md is out of date: go test ./internal/cli -run Reference -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}

func reference() string {
	var b strings.Builder
	root := newRootCommand()
	run, _, _ := root.Find([]string{"run"})
	ofRun := flagGroups(run)

	b.WriteString("\n## Commands\n")
	for _, cmd := range root.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		fmt.Fprintf(&b, "\n### %s\n\n`%s`\n\n%s\n", cmd.Name(), usageLine(cmd), prose(cmp.Or(cmd.Long, cmd.Short+".")))
		if cmd.Example != "" {
			fmt.Fprintf(&b, "\n```sh\n%s\n```\n", cmd.Example)
		}
		for _, group := range flagGroups(cmd) {
			if !slices.ContainsFunc(ofRun, func(g plan.Group) bool { return g.Title == group.Title }) {
				writeTable(&b, group)
			}
		}
	}
	b.WriteString("\n## Flags of run, find and demo\n")
	for _, group := range ofRun {
		fmt.Fprintf(&b, "\n### %s\n", group.Title)
		writeTable(&b, group)
	}
	return b.String()
}

var markup = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "__", `\_\_`, "$", `\$`)

// prose keeps Markdown from reading help as markup, and its indented lines as they are.
func prose(text string) string {
	var lines []string
	inBlock := false
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		indented := strings.HasPrefix(line, " ") || strings.HasPrefix(line, "\t")
		if indented != inBlock {
			lines = append(lines, "```")
		}
		if inBlock = indented; !inBlock {
			line = markup.Replace(line)
		}
		lines = append(lines, line)
	}
	if inBlock {
		lines = append(lines, "```")
	}
	return strings.Join(lines, "\n")
}

func writeTable(b *strings.Builder, group plan.Group) {
	b.WriteString("\n| Flag | Meaning |\n|---|---|\n")
	for _, o := range group.Options {
		fmt.Fprintf(b, "| `%s` | %s |\n", strings.ReplaceAll(shortForm(o)+longForm(o), "|", `\|`), markup.Replace(explain(o)))
	}
}

var (
	// A command stands at the start of a line of code or of a comment, or after a pipe.
	commandLine = regexp.MustCompile(`(?m)(?:^[ \t]*(?:\$ |#  +)?(?:\w+=\S+ )*|\| |&& )(?:\./knee|knee|go run \.) (.*)`)
	codeBlock   = regexp.MustCompile("(?ms)^ *```(?:sh|shell|bash|console)?\n(.*?)^ *```|^ *```.+?^ *```|((?:^    [^\n]*\n)+)")
	inlineCode  = regexp.MustCompile("`knee ([^`]+)`")
	shellWord   = regexp.MustCompile(`(?:'[^']*'|"(?:[^"\\]|\\.)*"|\$\([^)]*\)|<\([^)]*\)|[^\s'"])+`)
	quotedPart  = regexp.MustCompile(`'[^']*'|"(?:[^"\\]|\\.)*"`)
	// These are no fault of the command: the reader has the file or the variable.
	readersOwn = regexp.MustCompile(`cannot (read|find)|environment variable|is not set|\$\w`)
	misnamed   = regexp.MustCompile(`unknown (flag|command "[a-z])|no preset is named "[a-z]`)
)

// words splits a command as a shell would, up to the first operator or comment.
func words(line string) (args []string) {
	for _, word := range shellWord.FindAllString(line, -1) {
		if strings.ContainsAny(word[:1], "#|&>;") || word == "<" || strings.HasPrefix(word, "2>") || strings.HasPrefix(word, "<<") {
			break
		}
		args = append(args, quotedPart.ReplaceAllStringFunc(word, func(part string) string {
			if part[0] == '"' {
				part = strings.ReplaceAll(part, `\"`, `"`)
			}
			return part[1 : len(part)-1]
		}))
	}
	return args
}

// checkCommands checks each command in some code, and returns how many there were.
func checkCommands(t *testing.T, source, code string) int {
	t.Helper()
	commands := commandLine.FindAllStringSubmatch(regexp.MustCompile(`\\\n#?`).ReplaceAllString(code, " "), -1)
	for _, match := range commands {
		// Three spaces set off an explanation.
		line, _, _ := strings.Cut(regexp.MustCompile(` +-`).ReplaceAllString(match[1], " -"), "   ")
		line = regexp.MustCompile(`\b(URL|TARGET)\b`).ReplaceAllString(line, "localhost:8080")
		if err := checkArgs(words(line)); err != nil && !readersOwn.MatchString(err.Error()) && (misnamed.MatchString(err.Error()) || !strings.Contains(line, "$")) {
			t.Errorf("%s: knee %s: %v", source, match[1], err)
		}
	}
	return len(commands)
}

func TestDocumentedCommandsParse(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	pages, _ := filepath.Glob(filepath.Join("..", "..", "docs", "*.md"))
	readme, _ := filepath.Glob(filepath.Join("..", "..", "README.md"))
	checked := 0
	for _, path := range append(pages, readme...) {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text := strings.ReplaceAll(string(page), "\r\n", "\n")
		for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
			checked += checkCommands(t, filepath.Base(path), block[1]+block[2])
		}
		// In a sentence a command is often incomplete, but its names must be right.
		for _, match := range inlineCode.FindAllStringSubmatch(text, -1) {
			if err := checkArgs(words(match[1])); err != nil && misnamed.MatchString(err.Error()) {
				t.Errorf("%s: %s: %v", filepath.Base(path), match[0], err)
			}
		}
	}
	if checked < 20 {
		t.Errorf("only %d commands were found", checked)
	}
}

func TestCommandsInHelpAndPresetsParse(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	root := newRootCommand()
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		checkCommands(t, cmd.CommandPath()+" --help", cmd.Example)
	}
	all, _ := presets.List()
	for _, p := range all {
		checkCommands(t, p.Name, p.Text)
		if err := checkArgs([]string{"demo", p.Name}); err != nil {
			t.Errorf("knee demo %s: %v", p.Name, err)
		}
	}
}
