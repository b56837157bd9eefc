package importer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/importer/traffic/accesslog"
	"github.com/knee/knee/presets/importer/traffic/openapi"
	"github.com/knee/knee/presets/importer/traffic/visit"
)

// FileKinds lists the kinds of file that can be imported.
func FileKinds() []string { return []string{"har", "log", "openapi"} }

// ImportFiles makes a plan of files of one of the FileKinds. The name - is stdin.
func ImportFiles(kind string, names []string, stdin io.Reader, options traffic.Options) (Result, error) {
	made, err := importFiles(kind, names, stdin, options)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %s", kind, redact.Clean(err.Error()))
	}
	return resultOf(kind, made), nil
}

func importFiles(kind string, names []string, stdin io.Reader, options traffic.Options) (traffic.Result, error) {
	switch {
	case len(names) == 0:
		return traffic.Result{}, fmt.Errorf("name the file, as in knee import %s FILE", kind)
	case len(names) > 1 && kind != "log":
		return traffic.Result{}, fmt.Errorf("give one file, not %d; the URL to load goes after --target", len(names))
	case options.TargetPath != "" && kind != "openapi":
		return traffic.Result{}, errTargetPath
	}
	var files []traffic.File
	for _, name := range names {
		if name == "-" {
			files = append(files, traffic.File{Name: "standard input", Reader: stdin})
			continue
		}
		file, err := os.Open(name)
		if cause, ok := errors.AsType[*fs.PathError](err); ok && strings.Contains(name, "://") {
			return traffic.Result{}, fmt.Errorf("%s is no file, and nothing is fetched: save it first; the URL to load goes after --target", redact.URL(name))
		} else if ok {
			return traffic.Result{}, fmt.Errorf("cannot read %s: %w", name, cause.Err)
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return traffic.Result{}, fmt.Errorf("%s is a directory: name a file", name)
		} else if err == nil && kind == "har" && info.Size() > visit.MaxHAR {
			return traffic.Result{}, fmt.Errorf("%s %w", name, visit.ErrTooLarge)
		}
		files = append(files, traffic.File{Name: name, Reader: file})
	}
	switch kind {
	case "log":
		return accesslog.Import(files, options)
	case "openapi":
		return openapi.Import(files[0], option.System{}, options)
	}
	exchanges, err := visit.ReadHAR(files[0])
	if err != nil {
		return traffic.Result{}, err
	}
	return visit.Import(exchanges, options)
}

var errTargetPath = errors.New("the requests keep their recorded paths: give --target only a scheme, a host and a port")

func resultOf(tool string, made traffic.Result) Result {
	return Result{Tool: tool, Runs: []NamedPlan{{Plan: made.Plan}}, Notes: made.Notes, Lost: made.Lost, Traffic: true, Secrets: made.Secrets}
}
