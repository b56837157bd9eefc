package driver

import (
	"fmt"
	"strings"
)

// Kinds lists the drivers that this system offers, best first.
func Kinds() []Kind { return append(nativeKinds(), Portable) }

// Named returns the driver with this name.
func Named(name string) (Kind, error) {
	var names []string
	for _, kind := range Kinds() {
		if kind.Name == name {
			return kind, nil
		}
		names = append(names, kind.Name)
	}
	return Kind{}, fmt.Errorf("this machine has no driver %q: use %s", name, strings.Join(names, " or "))
}
