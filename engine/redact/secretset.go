package redact

import "slices"

// endLength is the length of a SecretSet's keys, and so of its shortest secret. Among thousands of shorter
// ones, some would match any code, size or year.
const endLength = 6

// A SecretSet indexes more secrets than Hide can scan for, such as those of all users. The key is a
// secret's suffix, since tokens often share a prefix.
type SecretSet map[string][]string

// Add takes in a user's secrets.
func (c SecretSet) Add(secrets []string) {
	for _, secret := range secrets {
		if len(secret) < endLength {
			continue
		}
		// Skip repeats: a secret that all users share is added once for each.
		end := secret[len(secret)-endLength:]
		if filed := c[end]; len(filed) == 0 || filed[len(filed)-1] != secret {
			c[end] = append(filed, secret)
		}
	}
}

// In returns the secrets that text holds whole, in any of the forms that Hide knows.
func (c SecretSet) In(text string) (found []string) {
	forms := []string{text}
	for _, piece := range chunk.FindAllString(text, -1) {
		forms = append(forms, decodings(piece)...)
	}
	for _, form := range forms {
		for to := endLength; to <= len(form); to++ {
			for _, secret := range c[form[to-endLength:to]] {
				if form[max(to-len(secret), 0):to] == secret && !CommonWord(secret) && !slices.Contains(found, secret) {
					found = append(found, secret)
				}
			}
		}
	}
	return found
}
