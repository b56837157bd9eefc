package redis

import (
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/redis/internal/server"
)

const azureKey = "s3cr/et+K@y:?#%w="

var inputs = option.Recorded{
	Files: map[string][]byte{"key.txt": []byte(azureKey + " \r\n"), "empty.txt": nil},
	Env:   map[string]string{"KEY": azureKey, "REDISCLI_AUTH": "from-env"},
}

func TestTargets(t *testing.T) {
	for _, test := range []struct {
		url   string
		pairs []string
		shown string
		seed  string
		login server.Login
	}{
		{"redis://h", nil, "redis://h", "h:6379", server.Login{Password: "from-env"}},
		{"rediss://:" + azureKey + "@h:10000/3", nil, "rediss://:***@h:10000/3", "h:10000", server.Login{Password: azureKey, Database: 3}},
		{"redis://me:a%2Fb+@[::1]:1?db=2", nil, "redis://me:***@[::1]:1?db=2", "[::1]:1", server.Login{Username: "me", Password: "a/b+", Database: 2}},
		{"redis://pa/ss@h", nil, "redis://***@h", "h:6379", server.Login{Password: "pa/ss"}},
		{"redis://me@h", []string{"password-file", "key.txt"}, "redis://***@h", "h:6379", server.Login{Username: "me", Password: azureKey}},
		{"redis://a:b@h", []string{"password-env", "KEY", "username", "me", "resp", "3"}, "redis://a:***@h", "h:6379", server.Login{Username: "me", Password: azureKey, RESP3: true}},
		{"redis://a,b", []string{"sentinel", "main"}, "redis://a,b", "a:26379", server.Login{Password: "from-env"}},
		{"redis+unix://:p@/run/r.sock?db=1", nil, "redis+unix://:***@/run/r.sock?db=1", "localhost:6379", server.Login{Password: "p", Database: 1}},
	} {
		w, err := newWorkload(test.url, inputs, test.pairs...)
		if err != nil {
			t.Errorf("%s: %v", test.url, err)
			continue
		}
		about, target := w.Describe(), w.(*workload).target
		target.Connector.Login.Renewed = nil
		if about.URL != test.shown || target.Seeds[0] != test.seed || target.Connector.Login != test.login || !slices.Contains(about.Secrets, test.login.Password) {
			t.Errorf("%s gave %q, %q, %+v", test.url, about.URL, target.Seeds, target.Connector.Login)
		}
	}
}

func TestBadTargetsSayHowToFixThemAndKeepTheSecret(t *testing.T) {
	for want, words := range map[string][]string{
		"has no host":          {"redis://:" + azureKey[:7]},
		"bad port":             {"redis://:" + azureKey + "@h:0"},
		"number of a database": {"redis://h/s3cr"},
		"no parameter but":     {"redis://h?auth=s3cr"},
		"give the password as": {"redis://h?password=" + azureKey},
		"--password-file or":   {"rediss://h:6380,password=s3cr+t=,ssl=True"},
		"full path":            {"redis+unix://r.sock"},
		"leads to one server":  {"redis+unix:///r.sock", "cluster", "on"},
		"has no Sentinels":     {"redis://h", "cluster", "on", "sentinel", "main"},
		"only one of":          {"redis://h", "password", azureKey, "password-env", "KEY"},
		"is not set":           {"redis://h", "password-env", azureKey},
		"is empty":             {"redis://h", "password-file", "empty.txt"},
	} {
		_, err := newWorkload(words[0], inputs, words[1:]...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%q gave %v, want %q", words, err, want)
		}
	}
}

func FuzzPasswordInURL(f *testing.F) {
	f.Add(azureKey)
	f.Add("12/s3cr=")
	f.Add("a@s3/cr=")
	f.Fuzz(func(t *testing.T, password string) {
		a, err := parseAddress("redis://:" + password + "@h:1/2")
		if err == nil && (a.password != redact.Unescape(password) || a.shown != "redis://:***@h:1/2" || a.Host != "h:1") {
			t.Errorf("got %+v", a)
		}
		if masked := redact.URL("redis://:" + password + "@h:1/2"); password != "" && masked != "redis://:***@h:1/2" {
			t.Errorf("reports would show %q", masked)
		}
		_, _ = parseAddress(password)
	})
}
