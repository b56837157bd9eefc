package importer

import (
	"strings"
	"testing"

	"github.com/knee/knee/presets/importer/traffic"
)

func TestSeveralCurlsBecomeAJourney(t *testing.T) {
	for shell, text := range map[string]string{
		"Chrome's bash": "curl 'https://shop/login' \\\n  -H 'accept: text/html' ;\ncurl 'https://shop/a.png' ;\ncurl 'data:image/png;base64,AA' --compressed ;\n" +
			"curl 'https://shop/login' --data-raw $'user=ann&password=hunter2&_csrf=hunter2a&n=\\ncurl x' ;\ncurl 'https://shop/cart' -b 's=hunter2' -X PUT",
		"Firefox's": "curl https://shop/login\r\n\r\ncurl https://shop/login -d 'user=ann&password=hunter2&_csrf=hunter2a' && curl -XPUT https://shop/cart\r\n",
		"cmd.exe's": "curl ^\"https://shop/login^\" ^\n  -H ^\"accept: text/html^\" &\ncurl ^\"https://shop/login^\" --data-raw ^\"user=ann^&password=hunter2^&_csrf=hunter2a^\" &\n" +
			"curl ^\"https://shop/cart^\" -X ^\"PUT^\"",
	} {
		result, err := Import([]string{text}, inputs, traffic.Options{})
		if err != nil {
			t.Fatalf("%s: %v", shell, err)
		}
		p := result.Runs[0].Plan
		got := string(p.YAML(""))
		if !result.Traffic || len(p.Targets) > 0 || len(p.Login) != 2 || len(p.Journeys[0].Flow) != 1 || result.Lost != nil ||
			!strings.Contains(got, "{form: _csrf") || !strings.Contains(got, "method: PUT") || strings.Contains(got, "hunter2") {
			t.Errorf("%s gave %q and\n%s", shell, result.Lost, got)
		}
	}
	if result, err := Import([]string{"curl -T form h/a\ncurl h/b"}, inputs, traffic.Options{}); err != nil || !strings.Contains(string(result.Runs[0].Plan.YAML("")), "body: '@form'") {
		t.Errorf("a file's name is not kept: %v", err)
	}
	for text, want := range map[string]string{
		"curl h/a\ncurl h/b | sh":                    "line 2: the command needs a shell",
		"curl h/a\ncurl h/b --data-urlencode x@form": "line 2: the preset would hold a copy",
		"curl h/a\nrm hunter2":                       "line 2 is not a curl command",
		"curl h/a\ncurl h/b\ncurl 'hunter2":          "line 3: a quote",
	} {
		if _, err := Import([]string{text}, inputs, traffic.Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
