package watch

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

const (
	// replyPrefix sets replies apart from whatever a login script prints.
	replyPrefix  = "knee-watch "
	longestReply = 1 << 20
	// loginAgainAfter is the backoff after a failed ssh login.
	loginAgainAfter = 5 * time.Second
	// silenceLimit is how long a connection may go without a reply before it is made anew.
	silenceLimit = 30 * time.Second
)

// ErrLoggingIn says that a remote source has not answered yet, and still may.
var ErrLoggingIn = errors.New("the login has not finished")

// A RemoteShell runs [Serve] on a host, with the given input and output, until ctx or the input
// ends. Its error says why it ended.
type RemoteShell func(ctx context.Context, host string, input io.Reader, output io.Writer) error

// SetShell sets how a source on another machine logs in. Call it before the first sample.
func (s Source) SetShell(login RemoteShell) {
	if s.remote != nil {
		s.remote.login = login
	}
}

// A remote is a source that a copy of this program samples on another machine, once for
// each line that it is sent. So no clocks need agree.
type remote struct {
	destination string // as ssh takes it
	host        string
	source      string
	login       RemoteShell

	link     *link
	failure  error
	failedAt time.Time
}

type link struct {
	requests *io.PipeWriter
	replies  chan reply
	asked    time.Time // zero unless a reply is owed
	answered bool
	hangUp   context.CancelFunc
	ended    chan struct{}
	err      error // once ended
}

type reply struct {
	Readings []stats.Reading
	Problem  string
}

func remoteSource(text string) (Source, error) {
	authority, source, _ := strings.Cut(strings.TrimPrefix(text[len("ssh:"):], "//"), "/")
	address, err := url.Parse("ssh://" + authority)
	if err != nil || address.Hostname() == "" || strings.HasPrefix(authority, "-") || strings.ContainsAny(authority, "?#") {
		return Source{}, errors.New("write it as ssh://host, ssh://user@host:22/nginx or ssh://host/pid:123")
	}
	if _, has := address.User.Password(); has {
		return Source{}, errors.New("ssh must log in with a key, so leave the password out")
	}
	there, err := Parse(cmp.Or(source, localhost))
	if err == nil && (there.transport != nil || there.remote != nil) {
		err = errors.New("after ssh://host/ name a process, such as nginx or pid:123; give a metrics URL a --watch of its own")
	}
	if err != nil {
		return Source{}, err
	}
	r := &remote{destination: authority, host: redact.Line(address.Hostname()), source: there.text}
	if address.Port() != "" || strings.Contains(authority, "[") {
		r.destination = "ssh://" + authority
	}
	return Source{name: r.named(there.name), sample: r.sample, remote: r}, nil
}

func (r *remote) named(source string) string {
	if source == hostName {
		return r.host
	}
	return r.host + "/" + redact.Line(source)
}

func (r *remote) sample(ctx context.Context) ([]stats.Reading, error) {
	if r.link == nil {
		if r.failure != nil && time.Since(r.failedAt) < loginAgainAfter {
			return nil, r.failure
		}
		r.link = r.connect()
	}
	l := r.link
	for {
		late := !l.asked.IsZero()
		if !late {
			l.asked = time.Now()
			go fmt.Fprintln(l.requests, r.source) // it fails once the link has ended
		}
		select {
		case got := <-l.replies:
			if l.asked, l.answered, r.failure = (time.Time{}), true, nil; late {
				continue // it describes an earlier time
			}
			if got.Problem != "" {
				return nil, errors.New(strings.Replace(redact.Line(got.Problem), "this machine", r.host, 1))
			}
			for i := range got.Readings {
				got.Readings[i].Source = r.named(got.Readings[i].Source)
			}
			return got.Readings, nil
		case <-l.ended:
			r.close()
			r.failure, r.failedAt = l.err, time.Now()
			return nil, l.err
		case <-ctx.Done():
			if !l.answered {
				return nil, cmp.Or(r.failure, ErrLoggingIn)
			}
			if time.Since(l.asked) > silenceLimit {
				r.close()
			}
			return nil, errors.New("it does not answer")
		}
	}
}

func (r *remote) connect() *link {
	ctx, hangUp := context.WithCancel(context.Background())
	input, requests := io.Pipe()
	replies, output := io.Pipe()
	l := &link{requests: requests, replies: make(chan reply, 1), hangUp: hangUp, ended: make(chan struct{})}
	go func() {
		defer close(l.ended)
		defer output.Close()
		l.err = cmp.Or(r.login(ctx, r.destination, input, output), errors.New("the connection has ended"))
	}()
	go func() {
		defer replies.Close()
		lines := bufio.NewScanner(replies)
		lines.Buffer(nil, longestReply)
		for lines.Scan() {
			var got reply
			if _, text, ok := strings.Cut(lines.Text(), replyPrefix); ok && json.Unmarshal([]byte(text), &got) == nil {
				select {
				case l.replies <- got:
				case <-ctx.Done():
				}
			}
		}
	}()
	return l
}

func (r *remote) close() {
	if l := r.link; l != nil {
		l.requests.Close()
		l.hangUp()
		<-l.ended
	}
	r.link = nil
}

// Serve is the other end of an ssh:// source. It answers each line of input, which names a
// process or localhost, with a sample of that and of this host.
func Serve(ctx context.Context, input io.Reader, output io.Writer) error {
	var sources []Source
	for lines := bufio.NewScanner(input); lines.Scan(); {
		if sources == nil {
			source, err := Parse(lines.Text())
			if sources = []Source{hostSource()}; source.local {
				sources = []Source{source, hostSource()}
			} else if source.text != localhost {
				return cmp.Or(err, errors.New("only processes and the host are sampled through ssh"))
			}
		}
		var answer reply
		for _, source := range sources {
			readings, err := source.sample(ctx)
			if err != nil {
				answer = reply{Problem: err.Error()}
				break
			}
			for _, r := range readings {
				r.Source = cmp.Or(r.Source, source.name)
				answer.Readings = append(answer.Readings, r)
			}
		}
		text, err := json.Marshal(answer)
		if err == nil {
			_, err = fmt.Fprintf(output, "%s%s\n", replyPrefix, text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
