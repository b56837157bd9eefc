package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
)

// A LiveOption is an option of a workload that can be changed while it runs.
type LiveOption struct {
	Name    string
	Example string // of its values, for a prompt
}

// LiveSize is the size of a payload, for the workloads that take a single one.
var LiveSize = LiveOption{Name: "size", Example: "64, 2KB"}

// Changes holds the live options that have been set, as space-separated NAME=VALUE. It is a string so
// that a Load can be compared with ==.
type Changes string

// With returns the changes with one option set.
func (c Changes) With(name, value string) Changes {
	others := slices.DeleteFunc(strings.Fields(string(c)), func(field string) bool { return strings.HasPrefix(field, name+"=") })
	all := append(others, name+"="+strings.Join(strings.Fields(value), ""))
	slices.Sort(all)
	return Changes(strings.Join(all, " "))
}

// All yields each name and value.
func (c Changes) All(yield func(name, value string) bool) {
	for field := range strings.FieldsSeq(string(c)) {
		if name, value, _ := strings.Cut(field, "="); !yield(name, value) {
			return
		}
	}
}

// Apply sets the options that are among the changes. The others are for another target.
func (c Changes) Apply(options ...option.Option) error {
	for name, value := range c.All {
		if o, ok := option.Find(options, name); ok {
			if err := o.Apply(value); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

// Resizing makes a Description's Change for a workload whose one live option is LiveSize.
func Resizing(least, most int, resize func(size int)) func(Changes) (func(), error) {
	return func(c Changes) (func(), error) {
		size := -1
		err := c.Apply(option.Option{Name: LiveSize.Name, Arg: "SIZE", Set: option.Size(&size, least, most)})
		return func() {
			if size >= 0 {
				resize(size)
			}
		}, err
	}
}
