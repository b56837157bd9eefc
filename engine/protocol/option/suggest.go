package option

import "strings"

// Suggest returns the name that word most likely misspells, or "" if none is close.
func Suggest(word string, names []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/3+1, 3)+1
	for _, name := range names {
		d := distance(word[:min(len(word), 64)], strings.ToLower(name))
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

// distance counts insertions, deletions, changes and swaps of neighbours.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
