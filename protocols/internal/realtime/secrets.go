package realtime

import (
	"regexp"

	"github.com/knee/knee/engine/redact"
)

// longWord matches what may be a token or a password in a login message.
var longWord = regexp.MustCompile(`[\w.~+/=-]{12,}`)

// SecretsIn returns the likely secrets in a login message, to be redacted if the target echoes them.
func SecretsIn(message string) []string {
	secrets := longWord.FindAllString(message, -1)
	for _, pair := range jsonPair.FindAllStringSubmatch(message, -1) {
		if redact.SecretName(pair[1]) {
			secrets = append(secrets, pair[2])
		}
	}
	return secrets
}

var jsonPair = regexp.MustCompile(`"([^"]+)"\s*:\s*"([^"]+)"`)
