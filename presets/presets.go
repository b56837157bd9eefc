// Package presets holds the built-in presets, and loads them and the user's own.
// A preset is a YAML file whose keys are the names of flags.
package presets

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/expression"
)

//go:embed *.yaml
var builtIn embed.FS

var namePattern = lazyregexp.New(`^[\pL\pN][\pL\pN._-]*$`)

// validName checks the length separately: a bounded repeat in the pattern would take 15 ms to compile.
func validName(name string) bool {
	return utf8.RuneCountInString(name) <= 64 && namePattern.MatchString(name)
}

// Dir returns the directory of the user's own presets.
func Dir() (string, error) {
	base := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(base) {
		var err error
		if base, err = os.UserConfigDir(); err != nil {
			return "", fmt.Errorf("there is no directory for presets: %w", err)
		}
	}
	return filepath.Join(base, "knee", "presets"), nil
}

func ownFiles() map[string]string {
	dir, err := Dir()
	if err != nil {
		return nil
	}
	files := map[string]string{}
	entries, _ := os.ReadDir(dir) // Most users have none.
	for _, entry := range entries {
		if name, ok := cutExtension(entry.Name()); ok && !entry.IsDir() && validName(name) {
			files[name] = filepath.Join(dir, entry.Name())
		}
	}
	return files
}

func cutExtension(file string) (name string, isYAML bool) {
	if ext := filepath.Ext(file); strings.EqualFold(ext, ".yaml") || strings.EqualFold(ext, ".yml") {
		return strings.TrimSuffix(file, ext), true
	}
	return file, false
}

// Names lists the built-in presets and the user's own, in order.
func Names() []string {
	names, _ := fs.Glob(builtIn, "*.yaml")
	for i, file := range names {
		names[i], _ = cutExtension(file)
	}
	for name := range ownFiles() {
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// List loads every preset of Names, and says what is wrong with those that it cannot.
func List() (all []*Preset, broken []error) {
	for _, name := range Names() {
		if p, err := Load(name); err != nil {
			broken = append(broken, err)
		} else {
			all = append(all, p)
		}
	}
	return all, broken
}

// Load reads a preset by its name or path. The user's own hides a built-in one.
func Load(ref string) (*Preset, error) {
	if _, isYAML := cutExtension(ref); isYAML || strings.ContainsAny(ref, `/\`) {
		return loadFile(ref, ref)
	}
	names := Names()
	i := slices.Index(names, ref)
	if i < 0 {
		i = slices.IndexFunc(names, func(name string) bool { return expression.Fold(name) == expression.Fold(ref) })
	}
	if i < 0 {
		if info, err := os.Stat(ref); err == nil && !info.IsDir() {
			return loadFile(ref, ref)
		}
		return nil, fmt.Errorf("no preset is named %.40q: %s", ref, option.Hint(ref, names, "knee presets lists them"))
	}
	if path, ok := ownFiles()[names[i]]; ok {
		return loadFile(names[i], path)
	}
	data, err := builtIn.ReadFile(names[i] + ".yaml")
	if err != nil {
		return nil, err
	}
	return parse(names[i], "", data)
}

func loadFile(name, path string) (*Preset, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxSize+1))
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read the preset %s: %w", path, cause.Err)
	}
	return parse(name, path, data)
}

// Save writes a new preset of the user's own, and returns its path.
func Save(name string, text []byte) (string, error) {
	name, _ = cutExtension(strings.TrimSpace(name))
	if !validName(name) {
		return "", fmt.Errorf("%.40q cannot name a preset: use letters, digits and dashes", name)
	}
	if slices.ContainsFunc(Names(), func(taken string) bool { return expression.Fold(taken) == expression.Fold(name) }) {
		return "", fmt.Errorf("there is already a preset named %s: choose another name", name)
	}
	dir, err := Dir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name+".yaml")
	if err := create(path, text); err != nil {
		return "", fmt.Errorf("cannot save the preset: %w", err)
	}
	return path, nil
}

func create(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
