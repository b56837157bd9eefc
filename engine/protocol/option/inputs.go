package option

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/knee/knee/engine/units"
)

// MaxFile is the size of the largest file that a setting may name.
const MaxFile = 256 << 20

// A File is the name of a file, set with [Text] and read once there are [Inputs].
type File string

// Read returns the file's contents, or nil if none was named.
func (f File) Read(in Inputs) ([]byte, error) {
	if f == "" {
		return nil, nil
	}
	data, err := in.ReadFile(string(f))
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", f, err)
	}
	return data, nil
}

// Data is text, or @FILE for a file's contents. A leading @@ stands for one @.
type Data string

// Read returns the text or the file's contents.
func (d Data) Read(in Inputs) ([]byte, error) {
	name, isFile := strings.CutPrefix(string(d), "@")
	switch {
	case !isFile || strings.HasPrefix(name, "@"):
		return []byte(name), nil
	case name == "":
		return nil, errors.New("@ needs the name of a file after it; write @@ for the sign itself")
	}
	return File(name).Read(in)
}

// System is this machine's files and environment.
type System struct{}

// ReadFile reads a file of up to MaxFile bytes.
func (System) ReadFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > MaxFile {
		return nil, errTooLarge
	}
	return ReadAll(file)
}

var errTooLarge = errors.New("it is larger than the limit of " + units.Bytes(MaxFile))

// ReadAll reads a stream of up to MaxFile bytes.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFile+1))
	if len(data) > MaxFile {
		return nil, errTooLarge
	}
	return data, err
}

// Follow reads only a regular file again: a pipe would block.
func (s System) Follow(name string) func() []byte {
	const maxFollowed = 64 << 10
	return func() []byte {
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxFollowed {
			return nil
		}
		data, _ := s.ReadFile(name)
		return data
	}
}

// LookupEnv reads the environment.
func (System) LookupEnv(name string) (string, bool) { return os.LookupEnv(name) }

// Recorded is a fixed set of files and variables. It can be sent as JSON.
type Recorded struct {
	Files map[string][]byte `json:"files,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	// Followed names the files whose later contents are wanted too.
	Followed []string `json:"followed,omitempty"`
}

// ReadFile returns a recorded file.
func (r Recorded) ReadFile(name string) ([]byte, error) {
	if data, ok := r.Files[name]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

// Follow always yields nil: a recording has no later contents.
func (Recorded) Follow(string) func() []byte { return func() []byte { return nil } }

// LookupEnv returns a recorded variable.
func (r Recorded) LookupEnv(name string) (string, bool) {
	value, ok := r.Env[name]
	return value, ok
}

// A Recorder keeps what is read through it. It reads each file only once, so a
// pipe can serve several targets.
type Recorder struct {
	Recorded
	source Inputs
}

// Record returns a Recorder that reads from source.
func Record(source Inputs) *Recorder {
	return &Recorder{Recorded{Files: map[string][]byte{}, Env: map[string]string{}}, source}
}

// ReadFile reads a file and keeps it.
func (r *Recorder) ReadFile(name string) ([]byte, error) {
	if data, ok := r.Files[name]; ok {
		return data, nil
	}
	data, err := r.source.ReadFile(name)
	if err == nil {
		r.Files[name] = data
	}
	return data, err
}

// Follow follows a file and keeps its name.
func (r *Recorder) Follow(name string) func() []byte {
	r.Followed = append(r.Followed, name)
	return r.source.Follow(name)
}

// LookupEnv reads a variable and keeps it.
func (r *Recorder) LookupEnv(name string) (string, bool) {
	value, ok := r.source.LookupEnv(name)
	if ok {
		r.Env[name] = value
	}
	return value, ok
}
