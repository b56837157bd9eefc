package signalr

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/realtime"
)

const (
	// anyService, as the target's host, stands for the one in the connection string.
	anyService = "azure"
	defaultHub = "restbenchhub"
	tokenLife  = time.Hour
)

// connectionVariables are read in this order. The last two are those of ASP.NET Core and Azure Functions.
var connectionVariables = []string{"AZURE_SIGNALR_CONNECTION_STRING", "Azure__SignalR__ConnectionString", "AzureSignalRConnectionString"}

var hubName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,127}$`)

type azureSettings struct {
	serverless       bool
	connectionString string
	accessKey        option.Data
	restAPI          string
	restReconnect    bool
}

func (s *azureSettings) options() []option.Option {
	return []option.Option{
		{Name: "serverless", Help: "listen on Azure SignalR Service and send by REST, with $" + connectionVariables[0], Set: option.Switch(&s.serverless)},
		{Name: "connection-string", Arg: "FILE", Routes: true, Help: "serverless, with the connection string in this file", Set: s.setConnectionFile},
		{Name: "access-key", Arg: "KEY", Secret: true, Help: "serverless, with the target as the service and this key, or @FILE", Set: option.Text(&s.accessKey)},
		{Name: "rest-api", Arg: "VERSION", Default: "2022-06-01", Choices: []string{"2022-06-01", "2024-12-01", "v1"},
			Help: "version of the service's REST API", Set: option.Text(&s.restAPI)},
		{Name: "rest-reconnect", Help: "open a new HTTP connection for each REST send", Set: option.Switch(&s.restReconnect)},
	}
}

func (s *azureSettings) setConnectionFile(name string) error {
	if strings.Contains(strings.ToLower(name), "endpoint=") {
		return errors.New("name a file that holds the string, or put it in $" + connectionVariables[0] + " and use --serverless")
	}
	s.connectionString = strings.TrimPrefix(name, "@")
	return nil
}

// A service is an instance of Azure SignalR Service, and a hub in it.
type service struct {
	audience       string // scheme://host, which has no port
	client, server *url.URL
	key            []byte
	hub            string
}

// service returns nil unless the settings ask for serverless.
func (s *azureSettings) service(base *realtime.Base, inputs option.Inputs) (*service, error) {
	if !s.serverless && s.connectionString == "" && s.accessKey == "" {
		return nil, nil
	}
	fields, err := s.readFields(base, inputs)
	if err != nil {
		return nil, err
	}
	sv, err := newService(fields)
	if err != nil {
		return nil, fmt.Errorf("the connection string: %w", err)
	}
	base.Secrets = append(base.Secrets, string(sv.key))
	host := base.URL.Hostname()
	if host != anyService && host != sv.client.Hostname() && host != sv.server.Hostname() {
		return nil, fmt.Errorf("the connection string is for %s, not %s: make that the target, or write signalr+https://azure/HUB", sv.client.Hostname(), host)
	}
	sv.hub = strings.ToLower(cmp.Or(base.URL.Query().Get("hub"), strings.Trim(base.URL.Path, "/"), defaultHub))
	if !hubName.MatchString(sv.hub) {
		return nil, errors.New("end the target with the hub's name, as in signalr+https://azure/chat: a letter, then letters, digits and _")
	}
	return sv, nil
}

func (s *azureSettings) readFields(base *realtime.Base, inputs option.Inputs) (map[string]string, error) {
	if s.accessKey != "" {
		key, err := s.accessKey.ReadText(inputs)
		if err != nil {
			return nil, fmt.Errorf("--access-key: %w", err)
		}
		if base.URL.Hostname() == anyService {
			return nil, errors.New("--access-key needs the service as the target, as in signalr+https://NAME.service.signalr.net/chat")
		}
		endpoint := strings.TrimPrefix(base.URL.Scheme, "signalr+") + "://" + base.URL.Host
		return map[string]string{"endpoint": endpoint, "accesskey": strings.TrimSpace(key)}, nil
	}
	if s.connectionString != "" {
		text, err := option.File(s.connectionString).ReadText(inputs)
		if err != nil {
			return nil, fmt.Errorf("--connection-string: %w", err)
		}
		return parseConnectionString(text)
	}
	for _, name := range connectionVariables {
		if text, _ := inputs.LookupEnv(name); text != "" {
			return parseConnectionString(text)
		}
	}
	return nil, errors.New("serverless needs the service's connection string: set $" + connectionVariables[0] + ", or name a file with --connection-string")
}

// parseConnectionString returns the fields by their names in lower case. Its errors quote nothing.
func parseConnectionString(text string) (map[string]string, error) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(strings.Trim(text, "\"' \r\n"), ";") {
		if strings.TrimSpace(field) == "" {
			continue
		}
		name, value, ok := strings.Cut(field, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		if _, twice := fields[name]; twice || !ok {
			return nil, errors.New("the connection string must read Endpoint=https://...;AccessKey=...; with each name once")
		}
		fields[name] = strings.TrimSpace(value)
	}
	return fields, nil
}

func newService(fields map[string]string) (*service, error) {
	endpoint, err := parseEndpoint("Endpoint", fields["endpoint"])
	if err != nil {
		return nil, err
	}
	s := &service{key: []byte(fields["accesskey"])}
	s.audience = endpoint.Scheme + "://" + strings.TrimSuffix(endpoint.Host, ":"+endpoint.Port())
	switch version := fields["version"]; {
	case slices.Contains([]string{"azure", "azure.app", "azure.msi", "aad"}, strings.ToLower(fields["authtype"])):
		return nil, errors.New("knee cannot sign in with Microsoft Entra ID: use the string that has an AccessKey")
	case len(s.key) == 0:
		return nil, errors.New("it has no AccessKey")
	case version != "" && !strings.HasPrefix(version, "1."):
		return nil, errors.New("its Version must be 1.x")
	}
	if port, given := fields["port"]; given {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return nil, errors.New("its Port must be a number from 1 to 65535")
		}
		endpoint.Host = net.JoinHostPort(endpoint.Hostname(), port)
	}
	if s.client, err = parseEndpoint("ClientEndpoint", cmp.Or(fields["clientendpoint"], endpoint.String())); err != nil {
		return nil, err
	}
	s.server, err = parseEndpoint("ServerEndpoint", cmp.Or(fields["serverendpoint"], endpoint.String()))
	return s, err
}

func parseEndpoint(name, text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("its %s must be a URL, such as https://NAME.service.signalr.net", name)
	}
	return &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: u.Path}, nil
}

// signToken signs a token for a path and query. The key is the text of AccessKey, not what it encodes.
func (s *service) signToken(resource, user string) string {
	claims := jwt.MapClaims{"aud": s.audience + resource, "exp": time.Now().Add(tokenLife).Unix()}
	if user != "" {
		claims["nameid"] = user
	}
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(s.key) // fails only for another type of key
	return token
}

func (s *service) clientURL() *url.URL {
	return &url.URL{Scheme: s.client.Scheme, Host: s.client.Host, Path: s.client.Path + "/client/", RawQuery: "hub=" + s.hub}
}

// clientTokens signs a slot's token for each request, so that polling outlives any one token.
func (s *service) clientTokens(slot int) func() string {
	return func() string { return s.signToken("/client/?hub="+s.hub, string(fanout.AppendClientName(nil, slot))) }
}
