package accesslog

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
)

// imported returns the preset, the notes and the list of URLs as one text.
func imported(log string, options traffic.Options) (string, error) {
	inputs := option.Recorded{Files: map[string][]byte{}}
	options.Keep = func(name string, data []byte) (string, error) { inputs.Files[name] = data; return name, nil }
	result, err := Import([]traffic.File{{Name: "access.log", Reader: strings.NewReader(log)}}, options)
	if err != nil {
		return "", err
	}
	result.Plan.Targets = []plan.TargetSpec{{URL: "http://h"}}
	_, err = plan.Build(result.Plan, inputs)
	return fmt.Sprintf("%s%s\n%s", result.Plan.YAML(""), strings.Join(result.Notes, "\n"), inputs.Files["access.urls"]), err
}

func line(second int, request string, status int) string {
	return fmt.Sprintf(`192.0.2.1 - - [10/Oct/2030:13:%02d:%02d +0200] "%s HTTP/1.1" %d 5 "-" "a \"b\""`+"\n", second/60, second%60, request, status)
}

func TestFormats(t *testing.T) {
	const at = 1917863700
	for text, want := range map[string]entry{
		line(3300, `GET /a b?c=\xC3\"`, 200):                                                  {"", "GET", "/a%20b?c=%C3%22", 200, at},
		line(3300, "HEAD http://me:pw@Shop:81", 304):                                          {"shop", "HEAD", "/", 304, at},
		line(3300, `\x16\x03`, 400):                                                           {"", "", "", 400, at},
		"shop.example:443 " + line(3300, "GET /", 200):                                        {"shop.example", "GET", "/", 200, at},
		`[::1] - ann [2030-10-10T11:55:00Z] "GET /" 200`:                                      {"", "GET", "/", 200, at},
		`{"time_iso8601":"2030-10-10T13:55:00+02:00","request":"GET /\x22 HTTP/2.0"}`:         {"", "GET", "/%22", 0, at},
		`{"msec":"1917863700.5","request_method":"PUT","uri":"/é","args":"a","status":"201"}`: {"", "PUT", "/%C3%A9?a", 201, at},
		`{"ts":1917863700,"request":{"method":"GET","host":"a:1","uri":"/b"},"status":200}`:   {"a", "GET", "/b", 200, at},
		fmt.Sprintf(`{"log":%q,"stream":"stdout"}`, line(3300, "GET /c", 200)):                {"", "GET", "/c", 200, at},
	} {
		if got, ok := new(parser).parse(strings.TrimSpace(text)); !ok || got != want {
			t.Errorf("%s gave %+v, %v", text, got, ok)
		}
	}
}

func TestALogBecomesAMix(t *testing.T) {
	var log strings.Builder
	for i := range 120 {
		log.WriteString(line(60+i/2, fmt.Sprintf("GET /products/%d?colour=red", i%40), 200))
	}
	for i := range 20 {
		log.WriteString(line(i, "GET /users/"+string(rune('a'+i))+"/posts", 200) + line(179, fmt.Sprintf("GET /static/v%d/a.js", i), 200))
	}
	log.WriteString(line(5, "POST /orders", 201) + line(5, "GET /wp-admin", 404) + "a crash\n" + line(6, "GET /busy", 503) +
		line(7, "GET /feed;jsessionid=hunter2?api_key=hunter2&senha=hunter2&appid=hunter2a1b2c3d4e5f6&next=%2Fa%3Ftoken%3Dhunter2&key=size", 200) + line(8, "GET /reset/hunter2a1b2c3d4e5", 200))
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, strings.ReplaceAll(log.String(), "\n", "\r\n"))
	_ = packer.Close()

	got, err := imported(packed.String(), traffic.Options{})
	for _, want := range []string{
		"name: GET /products/{id}\n    weight: 120\n", "name: GET /users/{id}/posts\n    weight: 20\n", "name: GET /static/*.js\n    weight: 20\n",
		"GET /products/39?colour=red\n", "GET /busy\n", "GET /feed?key=size\n", "busiest-minute: 120/m",
		"163 requests over 3m", "peak of 2/s in the busiest minute, 2030-10-10 11:01", "adds: POST", "status: 404", "access.log line 163",
	} {
		if !strings.Contains(got, want) || err != nil {
			t.Fatalf("no %q in\n%s%v", want, got, err)
		}
	}
	if strings.Contains(got, "hunter2") || strings.Contains(got, "/orders") {
		t.Errorf("too much in\n%s", got)
	}
	if again, _ := imported(strings.ReplaceAll(log.String(), "\n", "\r"), traffic.Options{}); again != got {
		t.Errorf("with carriage returns alone:\n%s", again)
	}
	if got, _ := imported(log.String(), traffic.Options{Methods: []string{"POST"}}); !strings.Contains(got, "\nPOST /orders\n") || strings.Contains(got, "/products") {
		t.Errorf("with POST alone:\n%s", got)
	}
	if _, err := imported(packed.String()[:packed.Len()/2], traffic.Options{}); err == nil || !strings.Contains(err.Error(), "cut short at line") {
		t.Errorf("half of the file gave %v", err)
	}
}

func TestPartsOfMinutesGiveNoPeak(t *testing.T) {
	var log strings.Builder
	for second := 25; second < 95; second++ {
		log.WriteString(line(second, "GET /", 200))
	}
	if got, err := imported(log.String(), traffic.Options{}); !strings.Contains(got, "a mean of 1/s") || strings.Contains(got, "busiest") {
		t.Errorf("got %s%v", got, err)
	}
}

func TestOneHostIsTaken(t *testing.T) {
	log := strings.Repeat("a.example "+line(0, "GET /a", 200), 2) + "b.example " + line(0, "GET /b", 200)
	for want, options := range map[string]traffic.Options{"GET /a\n": {}, "GET /b\n": {Target: "https://b.example"}, "GET /a\n[GET /b]\nGET /b\n": {Hosts: []string{"a.example", "b.example"}}} {
		if got, err := imported(log, options); !strings.HasSuffix(got, want) || strings.Count(got, "[GET") != strings.Count(want, "[")+1 {
			t.Errorf("%+v gave %s%v", options, got, err)
		}
	}
}

func TestWhatIsNoLog(t *testing.T) {
	for log, want := range map[string]string{
		"":                           "is empty",
		"\nhunter2\n":                "line 2 is not in the common",
		line(0, "POST /", 200):       "--methods",
		strings.Repeat("a", maxLine): "line 1 is longer",
	} {
		if _, err := imported(log, traffic.Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gave %v, want %q", log, err, want)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(line(0, "GET /a/1;b=2?c=d", 200) + `{"request":"GET /[x] HTTP/1.1","msec":1917863700}`)
	f.Fuzz(func(t *testing.T, log string) {
		if got, err := imported(log, traffic.Options{}); got != "" && err != nil {
			t.Errorf("knee refuses its own mix: %v\n%s", err, got)
		}
	})
}
