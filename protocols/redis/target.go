package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/redis/internal/server"
	"github.com/knee/knee/protocols/redis/internal/topology"
)

const (
	unixScheme       = "redis+unix"
	passwordVariable = "KNEE_REDIS_PASSWORD"
	sentinelVariable = "KNEE_SENTINEL_PASSWORD"
	maxSeeds         = 64
)

var passwordVariables = []string{passwordVariable, "REDISCLI_AUTH"}

// passwordParameter is in a query, or in a connection string as Azure's portal shows it.
var passwordParameter = regexp.MustCompile(`(?i)[?&,]password=`)

// A target is where the servers are and how to log in to them.
type target struct {
	topology.Config
	url     string // without secrets
	socket  string // the path of a Unix socket, if any
	secrets []string
	secure  bool
	// passwordFrom is the default environment variable that gave the password, if any.
	passwordFrom string
	// bareLogin is set if the password is a lone word before the URL's @, which may be meant as the user.
	bareLogin bool
	// passwordFile returns what --password-file holds now. It is nil without one.
	passwordFile func() []byte
}

// discover finds the servers, and keeps their map and the password up to date until ctx ends.
func (t *target) discover(ctx context.Context, run protocol.Run, publish func([]protocol.Endpoint)) (*topology.Map, error) {
	config := t.Config
	config.Timeout, config.Publish = setupTimeout(run), publish
	servers, err := topology.Discover(ctx, config)
	if err != nil {
		return nil, t.hint(err)
	}
	if t.passwordFile != nil {
		go t.renewPassword(ctx)
	}
	return servers, nil
}

// hint adds the likely reason to an error of the first contact.
func (t *target) hint(err error) error {
	refusal, refused := errors.AsType[server.ErrorReply](err)
	switch {
	case refused && t.passwordFrom != "" && (server.IsRefusal(err, "WRONGPASS") || strings.Contains(string(refusal), "AUTH")):
		return fmt.Errorf("with the password from $%s: %w", t.passwordFrom, refusal)
	case t.bareLogin && server.IsRefusal(err, "WRONGPASS"):
		return fmt.Errorf("%w (a lone word before @ is the password; a user is written as in redis://USER:@host)", refusal)
	case !t.secure && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)):
		return fmt.Errorf("%s (if it wants TLS, use rediss://)", server.Explain(err))
	case t.secure && errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s (if it does not speak TLS, use redis://)", server.Explain(err))
	}
	return errors.New(server.Explain(err))
}

// An address is a URL taken apart.
type address struct {
	*dial.URL
	shown              string
	socket             string
	username, password string
	bareLogin          bool // there was one word before the @
	database           int
}

// parseAddress is more lenient than a URL parser: all that comes before the last @
// is the login, so that a password works as it is pasted.
func parseAddress(text string) (a address, err error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	scheme = strings.ToLower(scheme)
	if passwordParameter.MatchString(rest) {
		return a, errors.New("give the password as in redis://:PASSWORD@host, or with --password-file or $" + passwordVariable)
	}
	login, rest := a.cutLogin(scheme, rest)
	a.shown = scheme + "://" + login + rest
	place, query, _ := strings.Cut(rest, "?")
	if scheme == unixScheme {
		if a.socket, place = place, "localhost"; !strings.HasPrefix(a.socket, "/") {
			return a, errors.New("give the socket's full path, as in redis+unix:///run/redis.sock")
		}
	}
	if a.URL, err = dial.ParseURL(scheme+"://"+place, Protocol.Schemes); err != nil {
		if strings.HasPrefix(place, ":") && login == "" {
			err = errors.New("the target has no host: write it as in redis://127.0.0.1:6379 or redis://:PASSWORD@host")
		}
		return a, err
	}
	database := strings.Trim(a.Path, "/")
	if query != "" {
		var ok bool
		if database, ok = strings.CutPrefix(query, "db="); !ok || strings.Contains(query, "&") {
			return a, errors.New("a Redis URL takes no parameter but db=N: the other settings are flags")
		}
	}
	number, err := strconv.ParseUint(cmp.Or(database, "0"), 10, 31)
	if err != nil {
		return a, errors.New("after the host comes the number of a database, as in redis://host:6379/2")
	}
	a.database = int(number)
	return a, nil
}

// cutLogin takes the login from the start of rest, and returns it as it may be shown.
func (a *address) cutLogin(scheme, rest string) (shown, after string) {
	at := strings.LastIndexByte(rest, '@')
	if at < 0 || scheme == unixScheme && strings.HasPrefix(rest, "/") {
		return "", rest
	}
	username, password, paired := strings.Cut(rest[:at], ":")
	if a.bareLogin = !paired; a.bareLogin {
		a.password = redact.Unescape(username)
		return redact.Mask + "@", rest[at+1:]
	}
	a.username, a.password = redact.Unescape(username), redact.Unescape(password)
	return username + ":" + redact.Mask + "@", rest[at+1:]
}

func (s *settings) target(t protocol.Target) (*target, error) {
	a, err := parseAddress(t.URL)
	if err != nil {
		return nil, err
	}
	login, variable, err := s.login(a, t.Inputs)
	if err != nil {
		return nil, err
	}
	reach := s.dial
	reach.UnixSocket = cmp.Or(a.socket, reach.UnixSocket)
	config := topology.Config{Cluster: s.cluster, Sentinel: s.sentinel}
	if reach.UnixSocket != "" {
		if s.sentinel != "" || s.cluster == topology.On {
			return nil, errors.New("a Unix socket leads to one server: give a host and port for --sentinel or --cluster on")
		}
		config.Cluster = topology.Off
	}
	dialer, err := reach.Dialer(a.URL, t.Inputs)
	if err != nil {
		return nil, err
	}
	var passwordFile func() []byte
	if s.passwordFile != "" {
		passwordFile, login.Renewed = t.Inputs.Follow(string(s.passwordFile)), new(atomic.Pointer[string])
	}
	config.Connector = server.Connector{Dialer: dialer, Login: login}
	config.Seeds = s.seeds(a)
	if s.sentinel != "" {
		fromEnv, _ := t.Inputs.LookupEnv(sentinelVariable)
		config.SentinelLogin = server.Login{Username: s.sentinelUsername, Password: cmp.Or(s.sentinelPassword, fromEnv)}
	}
	secrets := []string{login.Password, a.password, config.SentinelLogin.Password}
	return &target{
		Config: config, url: redact.Clean(a.shown), socket: reach.UnixSocket, secrets: secrets, secure: a.TLS,
		passwordFrom: variable, bareLogin: a.bareLogin && login.Username == "", passwordFile: passwordFile,
	}, nil
}

func (s *settings) seeds(a address) (seeds []string) {
	for _, server := range a.Servers {
		if s.sentinel != "" && a.Port() == "" {
			server.First, server.Last = 26379, 26379
		}
		for port := int(server.First); port <= int(server.Last) && len(seeds) < maxSeeds; port++ {
			seeds = append(seeds, net.JoinHostPort(server.Host, strconv.Itoa(port)))
		}
	}
	return seeds
}

// login takes the password from a flag, else from the URL, else from the environment.
func (s *settings) login(a address, inputs option.Inputs) (login server.Login, variable string, err error) {
	password, err := s.flaggedPassword(inputs)
	if a.bareLogin && password != "" {
		a.username = a.password
	}
	password = cmp.Or(password, a.password)
	for _, name := range passwordVariables {
		if value, _ := inputs.LookupEnv(name); password == "" && value != "" {
			password, variable = value, name
		}
	}
	return server.Login{Username: cmp.Or(s.username, a.username), Password: password, Database: a.database, RESP3: s.resp == "3"}, variable, err
}

func (s *settings) flaggedPassword(inputs option.Inputs) (string, error) {
	switch file, env := s.passwordFile != "", s.passwordEnv != ""; {
	case file && env, s.password != "" && (file || env):
		return "", errors.New("give only one of --password, --password-file and --password-env")
	case env:
		if password, _ := inputs.LookupEnv(s.passwordEnv); password != "" {
			return password, nil
		}
		// The name is not quoted: it may be the password, typed in the wrong place.
		return "", errors.New("--password-env names a variable that is not set: give its name, without $, and export it")
	case file:
		content, err := s.passwordFile.ReadText(inputs)
		if err != nil {
			return "", fmt.Errorf("--password-file: %w", err)
		}
		if password := passwordIn(content); password != "" {
			return password, nil
		}
		return "", fmt.Errorf("--password-file: %s is empty", s.passwordFile)
	}
	return s.password, nil
}
