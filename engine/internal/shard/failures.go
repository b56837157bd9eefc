package shard

import (
	"errors"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
)

// A Failure is a failure sample before its secrets are masked, which is too slow for a shard.
type Failure struct {
	protocol.Transcript
	Cause   string
	At      time.Duration
	Request *protocol.Request // nil for a dial
	Err     error             // of a dial
}

// failures holds the samples that have not been collected yet.
type failures struct {
	fresh   []Failure
	quota   backend.SampleQuota
	renewAt time.Duration
	masked  map[string]string // causes, without their users' secrets
}

func (f *failures) wanted(cause string) bool {
	if f.quota == nil {
		f.quota = backend.SampleQuota{}
	}
	return f.quota.Take(cause)
}

func (f *failures) collect(now time.Duration) (fresh []Failure) {
	// Unmasked causes that differ only in a secret can fill the quota. Reset it, so that later causes
	// still get samples.
	if f.quota.Full() && now >= f.renewAt {
		f.quota, f.renewAt = nil, now+time.Second
	}
	fresh, f.fresh = f.fresh, nil
	return fresh
}

// secretsOf returns what only this user knows.
func (s *Shard) secretsOf(user int32) []string {
	if of := s.config.Description.UserSecrets; of != nil {
		return of(user)
	}
	return nil
}

// safeCause masks a user's own secrets in a cause; past the shard the user is no longer known. Results
// are cached by cause.
func (s *Shard) safeCause(user int32, cause string) string {
	const most = 4096
	if s.config.Description.UserSecrets == nil {
		return cause
	}
	masked, known := s.failures.masked[cause]
	if !known {
		if s.failures.masked == nil || len(s.failures.masked) == most {
			s.failures.masked = map[string]string{}
		}
		masked = redact.HideCaptured(cause, s.secretsOf(user))
		s.failures.masked[cause] = masked
	}
	return masked
}

// keepFailure samples a failing request, if its cause needs samples. reply is CallResult.Reply.
func (s *Shard) keepFailure(sent *sentRequest, cause, reply string) {
	if sent.conn.dialFailed() || !s.failures.wanted(cause) {
		return
	}
	failure := Failure{Cause: cause, At: s.now, Request: new(sent.Request)}
	if codec, ok := sent.conn.codec.(protocol.Transcriber); ok {
		failure.Transcript = codec.Transcribe(&sent.Request).Clone(protocol.MaxBody)
	} else if caller, ok := sent.conn.caller.(protocol.Transcriber); ok {
		transcript := caller.Transcribe(&sent.Request)
		transcript.Reply.Body = []byte(reply)
		failure.Transcript = transcript.Clone(protocol.MaxBody)
	}
	failure.Secrets = append(failure.Secrets, s.secretsOf(sent.User)...)
	s.failures.fresh = append(s.failures.fresh, failure)
}

// dialFailed reports whether the connection was closed before it had opened. The sample is then the dial's.
func (c *conn) dialFailed() bool { return c.state == closed && c.codec == nil && c.caller == nil }

// recordDialError counts a dial's error, and takes a sample of it.
func (s *Shard) recordDialError(user int32, err error) {
	cause := s.safeCause(user, protocol.Cause(err))
	s.RecordError(cause)
	s.keepError(user, cause, err)
}

// keepError takes a sample of a dial or a login that has failed, if its cause lacks any.
func (s *Shard) keepError(user int32, cause string, err error) {
	if !s.failures.wanted(cause) {
		return
	}
	failure := Failure{Cause: cause, At: s.now, Err: err}
	if told, ok := errors.AsType[*protocol.TranscribedError](err); ok {
		failure.Transcript = told.Transcribe().Clone(protocol.MaxBody)
	}
	failure.Secrets = append(failure.Secrets, s.secretsOf(user)...)
	s.failures.fresh = append(s.failures.fresh, failure)
}
