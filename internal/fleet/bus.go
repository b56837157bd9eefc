package fleet

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	neturl "net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
)

const defaultFleet = "default"

// A NATSConfig says how to reach the user's own NATS cluster.
type NATSConfig struct {
	URL, Fleet           string
	Creds, CA, Cert, Key string
}

var fleetName = regexp.MustCompile(`^[\w-]{1,64}$`)

// Options binds the flags that a controller and an agent have in common.
func (b *NATSConfig) Options() []option.Option {
	return []option.Option{
		{Name: "nats", Arg: "URL", Set: option.Text(&b.URL),
			Help: "your NATS servers; a login comes from $NATS_TOKEN, or $NATS_USER and $NATS_PASSWORD"},
		{Name: "nats-creds", Arg: "FILE", Help: "a NATS credentials file", Set: option.Text(&b.Creds)},
		{Name: "nats-cacert", Arg: "FILE", Help: "the CA that signed the NATS servers' certificates", Set: option.Text(&b.CA)},
		{Name: "nats-cert", Arg: "FILE", Help: "a client certificate for NATS", Set: option.Text(&b.Cert)},
		{Name: "nats-key", Arg: "FILE", Help: "the key of that certificate", Set: option.Text(&b.Key)},
		{Name: "fleet", Arg: "NAME", Help: "keeps apart fleets that share a NATS cluster", Default: defaultFleet,
			Set: func(name string) error {
				if b.Fleet = name; !fleetName.MatchString(name) {
					return errors.New("use only letters, digits, _ and -")
				}
				return nil
			}},
	}
}

func (b NATSConfig) connect(more ...nats.Option) (*nats.Conn, error) {
	secrets := []string{os.Getenv("NATS_TOKEN"), os.Getenv("NATS_PASSWORD")}
	more = append(more, nats.Token(secrets[0]), nats.UserInfo(os.Getenv("NATS_USER"), secrets[1]))
	if b.Creds != "" {
		more = append(more, nats.UserCredentials(b.Creds))
	}
	if b.CA != "" {
		more = append(more, nats.RootCAs(b.CA))
	}
	if b.Cert != "" {
		more = append(more, nats.ClientCert(b.Cert, cmp.Or(b.Key, b.Cert)))
	}
	conn, err := connect(b.URL, more...)
	if err == nil {
		return conn, nil
	}
	var hosts []string
	for url := range strings.SplitSeq(b.URL, ",") {
		// A token alone can stand before the @, where a URL usually has a user's name.
		at := strings.LastIndex(url, "@")
		if _, login, _ := strings.Cut(url[:max(at, 0)], "://"); at >= 0 {
			secrets = append(secrets, cmp.Or(login, url[:at]))
		}
		hosts = append(hosts, url[at+1:])
	}
	cause := redact.Line(strings.TrimPrefix(protocol.Cause(err), "nats: "), secrets...)
	if _, malformed := errors.AsType[*neturl.Error](err); malformed { // the message would quote a part of the login
		cause = "this is not a URL: check the port, and give a password in NATS_PASSWORD"
	} else if errors.Is(err, nats.ErrAuthorization) {
		cause = "the login was refused: give --nats-creds, or set NATS_TOKEN, or NATS_USER and NATS_PASSWORD"
	}
	return nil, fmt.Errorf("NATS at %s: %s", redact.Clean(strings.Join(hosts, ",")), cause)
}

func connect(url string, more ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(url, append([]nats.Option{
		nats.Name("knee"), nats.NoEcho(), nats.Timeout(orphanTimeout),
		nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond),
		nats.PingInterval(5 * time.Second), nats.MaxPingsOutstanding(4),
		// The default handler writes across the dashboard.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, more...)...)
}

// An embedded NATS server serves one run, on loopback, to the holders of its token.
type embedded struct {
	*server.Server
	token string
}

func embed() (*embedded, error) {
	token := rand.Text()
	nats, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: token, AuthTimeout: 30, NoLog: true, NoSigs: true,
	})
	if err != nil {
		return nil, fmt.Errorf("starting NATS: %w", err)
	}
	nats.Start()
	if !nats.ReadyForConnections(orphanTimeout) {
		nats.Shutdown()
		return nil, errors.New("NATS could not listen on loopback")
	}
	return &embedded{nats, token}, nil
}
