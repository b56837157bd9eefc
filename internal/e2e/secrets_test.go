package e2e

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

const randomMarker = "zQ7MARKER9xk"

// Nothing but their place or their origin marks the first two as secrets.
var markers = []string{"marmaladetoast", "Quince+Jelly/Tart=", randomMarker}

// A secretInput is a command line in which SECRET stands for a marker. $SOME_VALUE holds
// it too, and FILE is a file with the given text. ␣ is a space within an argument.
type secretInput struct {
	line, file string
	// byLook is for a place where only its random look gives a secret away.
	byLook bool
}

// capture makes the marker a user's {value}.
const capture = "login: [{path: 'http://WEB/grant', capture: {value: {json: $.value}}}]\n"

var secretInputs = []secretInput{
	{line: "http://me:SECRET@WEB/"},
	{line: "http://WEB/?api_key=SECRET"},
	{line: "http://WEB/a;jsessionid=SECRET", byLook: true},
	{line: "http://WEB/hooks/SECRET?x=1", byLook: true},
	{line: "http://WEB/ --path /fn?code=SECRET"},
	{line: "http://WEB/moved --bearer SECRET"},
	{line: "http://WEB/ --basic-auth me:SECRET"},
	{line: "http://WEB/ -H Cookie:theme=dark;id=SECRET --cookies"},
	{line: "http://WEB/ -H X-Master-Key:SECRET"},
	{line: "http://WEB/ -H X-Whatever:SECRET", byLook: true},
	{line: "http://WEB/ -H @FILE", file: "X-Whatever: SECRET\n"},
	{line: `http://WEB/ --body {"password":"SECRET"}`},
	{line: `http://WEB/ --body {"query":"mutation{login(password:\"SECRET\"){t}}"}`},
	{line: "http://WEB/ --body <login><password>SECRET</password></login>"},
	{line: "http://WEB/ --body user=me&pwd=SECRET"},
	{line: "http://WEB/ --body @FILE", file: `{"note":"SECRET"}`},
	{line: "http://WEB/ -F password=SECRET"},
	{line: "http://WEB/ -F notes=@FILE", file: "SECRET"},
	{line: "http://WEB/items/{b}?b={b} --data FILE -H X-B:{b} --body b={b}", file: "a,b\n1,SECRET\n"},
	{line: "http://WEB/moved --data FILE -H X-B:{b}", file: "b\nSECRET\n"},
	{line: "--preset FILE", file: "target: http://WEB/bot${SOME_VALUE}/getMe"},
	{line: "http://WEB/ --preset FILE", file: "mix: [{name: a, body: '${SOME_VALUE}'}, {name: b, path: '/${SOME_VALUE}'}]"},
	{line: "http://WEB/ --preset FILE", file: "bearer: ${UNSET_VALUE:-SECRET}"},
	{line: "http://WEB/ --preset FILE --set token=SECRET", file: "parameters: {token: none}\nheader: {X-Whatever: '${token}'}"},
	{line: "http://WEB/ --watch http://me:SECRET@WEB/metrics"},
	{line: "http://WEB/ --nats nats://me:SECRET@NOBODY --agents 1"},
	{line: "http://WEB/ -u me:SECRET"},
	{line: "grpc://GRPC --bearer SECRET"},
	{line: "grpc://GRPC/shop.Orders/Get --body {\"id\":1} -H x-api-key:SECRET"},
	{line: `grpc://GRPC --client grpc-go --data FILE --body {"service":"{b}"}`, file: "b\nSECRET\n"},
	{line: "redis://:SECRET@REDIS"},
	{line: "redis://REDIS --password SECRET"},
	{line: "redis://REDIS --password-env SOME_VALUE"},
	{line: "redis://REDIS --password-file FILE", file: "SECRET\n"},
	{line: "redis://REDIS --sentinel main --sentinel-password SECRET"},
	{line: "redis://REDIS --cluster off --preset FILE", file: "command: SET k ${SOME_VALUE}"},
	{line: "redis://REDIS --cluster off --data FILE --command GET␣{b}", file: "b\nSECRET\n"},
	{line: "ws://WEB/socket?access_token=SECRET"},
	{line: "ws://WEB/refusing -H Authorization:SECRET"},
	{line: `ws://WEB/socket --message {"token":"SECRET"}`},
	{line: "ws://WEB/socket --first-message SECRET --first-reply welcome"},
	{line: `ws://WEB/socket --first-message {"login":"{b}"} --first-reply welcome --data FILE`, file: "b\nSECRET\n"},
	{line: "ws://WEB/refusing --subprotocol SECRET"},
	{line: "ws://WEB/refusing --subprotocol access_token,SECRET"},
	{line: "signalr+http://WEB/refusing -H X-Api-Key:SECRET"},
	{line: `signalr+http://WEB/hub --skip-negotiation -X Login --arguments [{"password":"SECRET"}]`},
	{line: "signalr+http://WEB/hub --skip-negotiation --skip-probe -X Login --arguments @FILE", file: `["SECRET"]`},
	{line: "signalr+http://WEB/chat --scenario broadcast --access-key SECRET"},
	{line: "signalr+http://azure/chat --scenario broadcast --connection-string FILE", file: "Endpoint=http://WEB;AccessKey=SECRET;"},
	{line: "socketio+http://WEB/ --auth @FILE", file: `{"who":"SECRET"}`},
	{line: "http://WEB/ --proxy WEB --proxy-user me:SECRET"},
	{line: "http://WEB/ --urls FILE", file: "/a?token=SECRET\n"},
	{line: "http://WEB/ --preset FILE", file: capture + "journeys: [{name: j, flow: [{name: r, path: '/{value}'}]}]"},
	{line: "http://WEB/ --preset FILE", file: "journeys: [{name: j, flow: [{path: /grant}, {path: /}]}]"},
	{line: "ws://WEB/socket --preset FILE", file: capture + "message: '{value}'"},
	{line: "ws://WEB/refusing --preset FILE", file: capture + "header: {X-B: '{value}'}"},
	{line: "grpc://GRPC --preset FILE", file: capture + "header: {x-b: '{value}'}"},
	{line: "signalr+http://WEB/hub --skip-negotiation -X Login --preset FILE", file: capture + `arguments: '["{value}"]'`},
	{line: "doctor http://WEB/ --bearer SECRET"},
	{line: "doctor http://WEB/ --data FILE -H X-B:{b}", file: "b\nSECRET\n"},
	{line: "doctor redis://REDIS --password-env SOME_VALUE"},
	{line: "import --save mine curl -u me:SECRET http://WEB/"},
	{line: "import --save mine curl -b id=SECRET -d password=SECRET http://WEB/?token=SECRET"},
	{line: "import --save mine curl --proxy-user me:SECRET --some-new-flag=SECRET http://WEB/"},
	{line: "import --save mine redis-benchmark -t get -a SECRET"},
	{line: "import --save mine memtier_benchmark --authenticate=me:SECRET"},
	{line: "import --save mine wrk -H Authorization:␣SECRET http://WEB/"},
	{line: "import --save mine fortio load -user me:SECRET http://WEB/"},
}

func TestNoSecretReachesAnyOutput(t *testing.T) {
	t.Parallel()
	for _, marker := range markers {
		addresses := append(careless{marker}.start(t), "NOBODY", testrig.Addr(testrig.Port(t)), "SECRET", marker)
		for _, input := range secretInputs {
			if input.byLook != (marker == randomMarker) {
				continue
			}
			t.Run(marker[:4]+" "+input.line, func(t *testing.T) {
				t.Parallel()
				fill := strings.NewReplacer(addresses...)
				file := testrig.WriteFile(t, "input.yaml", fill.Replace(input.file))
				args := strings.Fields(strings.ReplaceAll(fill.Replace(input.line), "FILE", file))
				for i, arg := range args {
					args[i] = strings.ReplaceAll(arg, "␣", " ")
				}
				k := testrig.NewKnee(t)
				k.Env = append(k.Env, "SOME_VALUE="+marker)
				shown := allOutputs(t, k, args)
				for _, form := range []string{marker[:6], url.QueryEscape(marker), base64.StdEncoding.EncodeToString([]byte("me:" + marker))[4:12]} {
					if at := strings.Index(shown, form); at >= 0 {
						t.Fatalf("shown: %.300s", shown[max(at-150, 0):])
					}
				}
			})
		}
	}
}

// allOutputs runs a command, and returns all that it printed and wrote.
func allOutputs(t *testing.T, k *testrig.Knee, args []string) string {
	if args[0] != "import" && args[0] != "doctor" {
		args = append(args, "-c", "1", "-n", "2", "--failure-samples", "--json", "r.json", "--csv", "r.csv", "--markdown", "r.md", "--html", "r.html", "--fortio-json", "f.json", "--memtier-json", "m.json")
	}
	result := k.Run(args...)
	// Only a login in the wrong place, or a slash in a URL's login or a subprotocol, is meant to be refused.
	if line := strings.Join(args, " "); result.Status == 2 && !strings.Contains(line, "me:") && !strings.Contains(result.Stderr, "a subprotocol is") {
		t.Fatalf("the command was refused: %s", result.Stderr)
	}
	shown := result.Stderr + result.Stdout
	err := filepath.WalkDir(k.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			shown += string(data)
		}
		return err
	})
	testrig.Check(t, err)
	return shown
}

func TestNoUserIsShownWhatAnotherHasCaptured(t *testing.T) {
	t.Parallel()
	var logins, quoted atomic.Int64
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		values := []string{markers[0], markers[1]}
		switch other := 1 - slices.Index(values, r.Header.Get("X-B")); {
		case r.URL.Path == "/grant":
			fmt.Fprintf(w, `{"value":%q}`, values[(logins.Add(1)-1)%2])
		case logins.Load() < 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			quoted.Add(1)
			careless{values[other]}.ServeHTTP(w, r)
		}
	}))
	defer web.Close()
	for _, target := range []string{"http://WEB/", "ws://WEB/socket"} {
		logins.Store(0)
		quoted.Store(0)
		fill, k := strings.NewReplacer("WEB", web.Listener.Addr().String()), testrig.NewKnee(t)
		preset := testrig.WriteFile(t, "input.yaml", fill.Replace(capture+"header: {X-B: '{value}'}"))
		result := k.Run(fill.Replace(target), "--preset", preset, "-c", "2", "-n", "4", "--interval", "200ms", "--failure-samples", "--json", "-")
		if shown := result.Stdout + result.Stderr; quoted.Load() == 0 || strings.Contains(shown, markers[0][:6]) || strings.Contains(shown, markers[1][:6]) {
			t.Errorf("%s quoted %d, and knee showed %s", target, quoted.Load(), shown)
		}
	}
}
