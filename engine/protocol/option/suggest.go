package option

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns the name that word most likely misspells, or "" if none is close.
func Suggest(word string, names []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/3+1, 3)+1
	for _, name := range names {
		d := levenshtein.ComputeDistance(word[:min(len(word), 64)], strings.ToLower(name))
		if len(word) > 2 && strings.Contains(name, word) {
			d = min(d, 2)
		}
		if d < least && d < len(word) {
			best, least = name, d
		}
	}
	return best
}

// Hint words a suggestion for the end of an error, or else gives the fallback.
func Hint(word string, names []string, fallback string) string {
	if name := Suggest(word, names); name != "" {
		return "did you mean " + name + "?"
	}
	return fallback
}
