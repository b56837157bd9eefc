package local

import (
	"cmp"
	"strings"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/internal/shard"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
)

// makeSafe redacts error causes, which may quote the target, before they leave the backend.
func (t *targetRun) makeSafe(counts *backend.Counts) {
	raw := counts.Errors
	counts.Errors = nil
	for cause, n := range raw {
		counts.AddError(t.safeLine(cause), n)
	}
}

func (t *targetRun) safeLine(text string) string {
	const most = 4096
	safe, known := t.safeLines[text]
	if !known {
		if t.safeLines == nil || len(t.safeLines) == most {
			t.safeLines = map[string]string{}
		}
		safe = t.description.Files.Hide(redact.Line(text, append(t.usersSecretsIn(text), t.description.Secrets...)...))
		t.safeLines[text] = safe
	}
	return safe
}

// usersSecretsIn finds any user's secrets in text, since a target may leak one user's to another.
func (t *targetRun) usersSecretsIn(text string) []string {
	if t.description.UserSecrets == nil {
		return nil
	}
	if t.crowd == nil {
		t.crowd = redact.SecretSet{}
		for user := range int32(t.mostUsers) {
			t.crowd.Add(t.description.UserSecrets(user))
		}
	}
	return t.crowd.In(text)
}

// keep queues for masking the failures whose causes still need samples.
func (t *targetRun) keep(failures []shard.Failure) {
	for _, failure := range failures {
		if t.sampled == nil {
			t.sampled = backend.SampleQuota{}
		}
		if t.sampled.Take(t.safeLine(failure.Cause)) {
			t.unmasked = append(t.unmasked, failure)
		}
	}
}

// nextSamples masks a few of the queued failures. Each takes milliseconds, and
// hundreds at once would hold up the coordinator.
func (t *targetRun) nextSamples() (samples []backend.FailureSample) {
	n := len(t.unmasked)
	if !t.halted {
		n = min(n, 4)
	}
	for _, failure := range t.unmasked[:n] {
		samples = append(samples, t.sampleOf(failure))
	}
	t.unmasked = t.unmasked[n:]
	return samples
}

func (t *targetRun) sampleOf(failure shard.Failure) backend.FailureSample {
	cause := t.safeLine(failure.Cause)
	failure.Secrets = append(failure.Secrets, t.usersSecretsIn(string(failure.Reply.Head)+"\n"+string(failure.Reply.Body))...)
	request, reply := failure.Masked(t.description)
	sample := backend.FailureSample{
		Cause: cause, Time: t.backend.config.Epoch.Add(failure.At), Request: request.String(), Reply: reply.String(),
	}
	if r := failure.Request; r != nil {
		sample.User, sample.After = int(r.User)+1, failure.At-r.Sent
		if operations := t.description.Operations; len(operations) > 1 && int(r.Op) < len(operations) {
			sample.Operation = redact.Clean(operations[r.Op])
		}
		t.mu.Lock()
		if len(t.endpoints) > 1 && int(r.Endpoint) < len(t.endpoints) {
			sample.Endpoint = redact.Clean(t.endpoints[r.Endpoint].Name)
		}
		t.mu.Unlock()
	} else if detail := failure.Err.Error(); detail != protocol.Cause(failure.Err) && sample.Request == "" {
		sample.Detail = t.safeLine(redact.HideCaptured(redact.Masked(detail, redact.InText(detail)), failure.Secrets))
	}
	sample.Line = cmp.Or(sample.Detail, lineOf(request, reply, cause))
	return sample
}

// lineOf sums up an exchange in one line, without the reply if the cause quotes it already.
func lineOf(request, reply redact.Message, cause string) string {
	const requestWidth, replyWidth = 80, 160
	asked, _, hasVersion := strings.Cut(request.FirstLine(), " HTTP/")
	if !hasVersion {
		asked += " " + request.Gist()
	}
	line := redact.Cut(strings.TrimSpace(asked), requestWidth)
	if said := reply.Gist(); !strings.Contains(cause, said) {
		line += " → " + redact.Cut(said, replyWidth)
	}
	return line
}
