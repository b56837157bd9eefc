package report

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/plan"
)

// Stdout is the path that means standard output.
const Stdout = "-"

// Outputs writes the files that are wanted of a run.
type Outputs plan.OutputFiles

type output struct {
	flag, path string
	write      func(*Report, io.Writer) error
}

func (o Outputs) wanted() []output {
	all := []output{
		{"--json", o.JSON, (*Report).WriteJSON},
		{"--csv", o.CSV, (*Report).writeCSV},
		{"--html", o.HTML, (*Report).writeHTML},
		{"--markdown", o.Markdown, (*Report).writeMarkdown},
		{"--junit", o.JUnit, (*Report).writeJUnit},
		{"--memtier-json", o.Memtier, (*Report).writeMemtier},
		{"--fortio-json", o.Fortio, (*Report).writeFortio},
	}
	for i := range all {
		if all[i].path == "/dev/stdout" {
			all[i].path = Stdout
		}
	}
	return slices.DeleteFunc(all, func(out output) bool { return out.path == "" })
}

// UsesStdout reports whether standard output must be left to one of the outputs.
func (o Outputs) UsesStdout() bool {
	return slices.ContainsFunc(o.wanted(), func(out output) bool { return out.path == Stdout })
}

// Replaces reports whether one of the outputs would replace a file.
func (o Outputs) Replaces(path string) bool {
	return slices.ContainsFunc(o.wanted(), func(out output) bool { return out.path != Stdout && resolved(out.path) == resolved(path) })
}

// Check finds out whether the outputs can be written, and changes none of them.
func (o Outputs) Check() error {
	flags := map[string]string{} // by file
	for _, out := range o.wanted() {
		file := resolved(out.path)
		if other, taken := flags[file]; taken && file != os.DevNull {
			return fmt.Errorf("%s and %s both write to %s: give each a file of its own", other, out.flag, redact.Clean(out.path))
		}
		flags[file] = out.flag
		if err := checkFile(out.path); err != nil {
			return fmt.Errorf("%s: cannot write %s: %w", out.flag, redact.Clean(out.path), withoutPath(err))
		}
	}
	return nil
}

// Write writes every output that it can. Its error has a line for each that failed.
func (o Outputs) Write(r *Report, stdout io.Writer) error {
	return o.writeEach(stdout, func(out output, w io.Writer) error { return out.write(r, w) })
}

func (o Outputs) writeEach(stdout io.Writer, write func(output, io.Writer) error) error {
	var failures []error
	for _, out := range o.wanted() {
		var content bytes.Buffer
		err := write(out, &content)
		if err == nil && out.path == Stdout {
			_, err = content.WriteTo(stdout)
		} else if err == nil {
			err = replaceFile(out.path, content.Bytes(), 0o666)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: cannot write %s: %w", out.flag, redact.Clean(out.path), withoutPath(err)))
		}
	}
	return errors.Join(failures...)
}

// resolved follows links, even to a file that is not there yet, so that it is the
// file that gets replaced and not the link.
func resolved(path string) string {
	for range 16 {
		if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(folder, filepath.Base(path))
		}
		to, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(to) {
			to = filepath.Join(filepath.Dir(path), to)
		}
		path = to
	}
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

// isStream reports whether path is a device, a pipe or an inherited descriptor,
// which can be written to and not replaced.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (!info.Mode().IsRegular() || path == "/dev/stderr" || strings.HasPrefix(path, "/dev/fd/"))
}

func checkFile(path string) error {
	if path == Stdout {
		return nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() || os.IsPathSeparator(path[len(path)-1]) {
		return errors.New("it is a folder; name a file in it")
	}
	if isStream(path) {
		return nil // opening and closing a FIFO would give its reader EOF
	}
	if existing, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
		existing.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft, err := writeDraft(resolved(path), []byte("\n"), 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("its folder does not exist; create it first")
	} else if err != nil {
		return err
	}
	return os.Remove(draft)
}

// replaceFile writes content atomically, by renaming a temporary file. A stream is appended to instead.
func replaceFile(path string, content []byte, mode fs.FileMode) error {
	if isStream(path) {
		stream, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = stream.Write(content)
		return cmp.Or(err, stream.Close())
	}
	path = resolved(path)
	if old, err := os.Stat(path); err == nil {
		mode = old.Mode().Perm()
	}
	draft, err := writeDraft(path, content, mode)
	if err != nil {
		return err
	}
	if err = os.Rename(draft, path); err != nil {
		os.Remove(draft)
	}
	return err
}

// writeDraft writes content to a temporary file beside path, syncs it, and returns its name.
func writeDraft(path string, content []byte, mode fs.FileMode) (string, error) {
	name := filepath.Join(filepath.Dir(path), fmt.Sprintf(".knee-%x.tmp", rand.Uint64()))
	draft, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return "", err
	}
	_, err = draft.Write(content)
	if err = cmp.Or(err, draft.Sync(), draft.Close()); err != nil {
		os.Remove(name)
	}
	return name, err
}

// withoutPath drops the operation and the path, which may be a draft's, from a file error.
func withoutPath(err error) error {
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		return onPath.Err
	}
	if onLink, ok := errors.AsType[*os.LinkError](err); ok {
		return onLink.Err
	}
	return err
}
