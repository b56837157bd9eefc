package redis

import (
	"context"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol/option"
)

const (
	causeRenewal = "the renewed password was refused: "
	renewEvery   = 250 * time.Millisecond
)

// passwordIn trims a password file's content, including the space that cmd.exe's echo leaves.
func passwordIn(file string) string { return strings.TrimSpace(file) }

// renewPassword follows --password-file, so that a token can be replaced before it expires.
// A new password must be read twice in a row, since the file may be half written.
func (t *target) renewPassword(ctx context.Context) {
	for last := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(renewEvery):
		}
		text, _ := option.Decode(t.passwordFile())
		password := passwordIn(text)
		if password != "" && password == last {
			t.Connector.Login.Renewed.Store(&password)
		}
		last = password
	}
}
