package option

import (
	"fmt"
	"slices"
	"strings"
)

// Apply checks text against the option's choices, in any letter case, and sets it.
func (o Option) Apply(text string) error {
	if len(o.Choices) == 0 {
		return o.Set(text)
	}
	for _, choice := range o.Choices {
		if strings.EqualFold(choice, strings.TrimSpace(text)) {
			return o.Set(choice)
		}
	}
	return fmt.Errorf("%.40q is not a choice: give one of %s", text, strings.Join(o.Choices, ", "))
}

// Find returns the option with this name.
func Find(options []Option, name string) (Option, bool) {
	i := slices.IndexFunc(options, func(o Option) bool { return o.Name == name })
	if i < 0 {
		return Option{}, false
	}
	return options[i], true
}

// Apply sets the options' defaults, and then each name to the value that follows it.
func Apply(options []Option, pairs ...string) error {
	var defaults []string
	for _, o := range options {
		if o.Default != "" {
			defaults = append(defaults, o.Name, o.Default)
		}
	}
	for pair := range slices.Chunk(append(defaults, pairs...), 2) {
		o, ok := Find(options, pair[0])
		if !ok || len(pair) < 2 {
			return fmt.Errorf("--%s: no such option, or no value", pair[0])
		}
		if err := o.Apply(pair[1]); err != nil {
			return fmt.Errorf("--%s: %w", o.Name, err)
		}
	}
	return nil
}
