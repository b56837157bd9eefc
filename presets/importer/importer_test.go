package importer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
)

var inputs = option.Recorded{
	Files: map[string][]byte{
		"form": []byte("a=1\n&b=2\n"), "body.json": []byte(`{"a":"{user}"}`), "headers": []byte("Content-Type: text/csv\n"),
		"one.py": []byte("from locust import HttpUser, task\n\nclass U(HttpUser):  # ours\r\n  host = 'http://h/v1'\n  wait_time = between(1, 2.5)\n  @task\n  def a(self):\n    self.client.put('/a', json={\"n\": 1})\n"),
		"two.py": []byte("class U(HttpUser):\n  @task\n  def a(self):\n    self.client.get('/a')\n    self.client.get('/b')\n"),
	},
	Env: map[string]string{"KEY": "k+y=", "LOCUST_USERS": "20"},
}

const azure = "memtier_benchmark -h cache.example -p 10000 -a $KEY --hide-histogram --pipeline=10 -clients=50 -threads=6 -data-size=1024 " +
	"--key-maximum=1699396 --tls --tls-skip-verify --cluster-mode "

var translations = []struct{ command, want, note string }{
	{"memtier_benchmark",
		"redis://localhost:6379 --cluster off --connections 200 --requests 2000000 --ratio 1:10 --key-prefix memtier- --keys 0..10000000 --size 32", "own random keys"},
	{"memtier_benchmark -t1 -clients 1 --key-pattern S:Z", "--key-pattern lockstep:zipf --key-zipf-by-number", ""},
	{"memtier_benchmark -t1 -c1 -x 3", "--repeat 3", ""},
	{azure + "-n allkeys --key-pattern=P:P --ratio=1:0",
		"rediss://cache.example:10000 --password k+y= --cluster on --insecure --connections 300 --pipeline 10 --requests 1699500 --ratio 1:0 " +
			"--key-pattern partitioned --key-prefix memtier- --keys 0..1699396 --size 1024", "not needed: --hide-histogram"},
	{azure + "--key-pattern=R:R --ratio=0:1 --distinct-client-seed --test-time=300 --json-out-file=out.json",
		"--duration 300s --ratio 0:1 --key-prefix memtier- --keys 0..1699396 --size 1024 --memtier-json out.json", "not needed: --hide-histogram"},
	{"/opt/bin/memtier_benchmark -s ::1 -t2 -c5 -a me:pw --rate-limiting 100 --select-db 2 --wait-ratio 1:1 --new-flag 7",
		"'redis://[::1]:6379/2' --username me --password pw --cluster off --connections 10 --rate 1000",
		"lost: --wait-ratio, --new-flag (unknown)"},
	{"memtier_benchmark --command 'SET __key__ __data__' --command-ratio 2 --command-key-pattern S --command 'GET __key__' -R --data-size-range 10-20",
		"--command 'pattern=lockstep weight=2 SET __key__ __data__' --command 'GET __key__' --key-prefix memtier- --keys 0..10000000 --size 10..20 --random-data", "own random keys"},
	{"memtier_benchmark --ratio 1:20 --multi-key-get 10 --expiry-range 10-60", "--mget 10 --ratio 1:2 --expiry 10..60", "own random keys"},
	{"memtier_benchmark -t 2 -c 25 --clients-start 10 --clients-step 10 --step-duration 5 --test-time 20", "--ramp connections=20,40,50/5s --duration 20s", "own random keys"},

	{"redis-benchmark -t get -r 1000 -P 16 -q",
		"redis://127.0.0.1:6379 --cluster off --connections 50 --pipeline 16 --requests 100000 --keys 0..999 --key-prefix '' --key-digits 12 --command 'GET key:__key__'", "not needed: -q"},
	{`redis-benchmark -l eval 'return -1' 0`, `--duration 0 --command 'eval "return -1" 0'`, ""},
	{"redis-benchmark -I -c 500", "--connections 500 --users 0 --duration 0", ""},

	{"fortio load localhost:8080/echo", "http://localhost:8080/echo --connections 4 --rate 8 --duration 5s --timeout 3s --expect-status 2xx,418", ""},
	{"fortio load -qps 0 -c 16 -n 100 -payload-size 1024 -keepalive=false -jitter -json - 'http://h/{uuid}/{seq}'",
		`'http://h/{uuid}/\{seq}' --connections 16 --requests 100 --timeout 3s --expect-status 2xx,418 --size 1024 ` +
			"--header 'Content-Type: application/octet-stream' --no-keepalive --fortio-json -", "no equivalent, so left out: -jitter"},
	{"fortio load -grpc -s 4 -calc-qps -n 100 -t 10s -healthservice ping h", `grpc://h:8079 --connections 4 --rate 10 --requests 100 --pipeline 4 --body '{"service":"ping"}'`, ""},

	{"wrk http://h/", "http://h/ --connections 10 --duration 10s --timeout 2s", ""},
	{"wrk -t12 -c1k -d2m -H 'A: b' -s post.lua https://h/", "--connections 996 --duration 2m --timeout 2s --header 'A: b' --header User-Agent: --header Accept: --http1.1 --insecure", "lost: -s"},

	{"locust --headless -H http://h -r 10 -t 1m --reset-stats -T read",
		"http://h --users 20 --spawn-rate 10 --warmup 2s --duration 58s --cookies --location --header 'Accept-Encoding: gzip, deflate' --headless", "lost: -T"},
	{"locust -f one.py", `http://h --think 1s..2.5s --path /v1/a --method PUT --header 'Content-Type: application/json' --body '{"n": 1}'`, ""},
	{"locust -f two.py -H http://h", "http://h --users", "lost: the locustfile (line 5"},

	{"curl 'https://h/a?x\\[0\\]=1#top' \\\n -H 'content-type: text/plain' -b 'id=7' --data-raw $'@it\\'s {user}\\n\\u0021' --compressed",
		"'https://h/a?x[0]=1' --header 'content-type: text/plain' --header 'Cookie: id=7' --header 'Accept-Encoding: deflate, gzip, br, zstd' " +
			"--body '@@it'\\''s \\{user}\n!'", ""},
	{"curl ^\"http://h/?a=1^&b=$2^\" ^\n  --json ^\"^{^\\^\"a^\\^\":1^}^\"", `'http://h/?a=1&b=$2' --header 'Accept: application/json' --header 'Content-Type: application/json' --body '{"a":1}'`, ""},
	{"curl -sSLkXPUT -d @form -u me:pw h", "http://h --header 'Content-Type: application/x-www-form-urlencoded' --body 'a=1&b=2' --method PUT --basic-auth me:pw --insecure --location", "not needed: -s, -S"},
	{"curl -T form h/in/", "http://h/in/form --body @form", ""},
	{"curl -G --data-urlencode 'q=a b' -b jar.txt h/?p=1", "'http://h/?p=1&q=a+b'", "lost: -b"},
	{"curl h --json @body.json", "--no-placeholders --header 'Accept: application/json' --header 'Content-Type: application/json' --body @body.json", "--no-placeholders is there"},
	{`curl h -d 'a\{3}'`, `--body 'a\{3}'`, "--no-placeholders is there"},
	{"curl h -H @headers -d a", "http://h --header @headers --body a", ""},
	{"curl https://a/x --connect-to b::c: --connect-to a:443:b:8443", "https://b:8443/x --header 'Host: a' --sni a", ""},
	{"curl h -F a=@form -F 'b= c ' --form-string 'd=@e'", `--multipart 'a=@form;type=application/octet-stream' --multipart b=c --multipart 'd="@e"'`, ""},
	{"curl h -F a=@form,headers", "http://h", "lost: -F with standard input or several files"},
	{"curl h -x socks5://proxy --post301", "http://h", "lost: -x with a SOCKS or HTTPS proxy, --post301 (unknown)"},
	{"curl h -px proxy:3128 -U me:pw", "http://h --proxy proxy:3128 --proxy-user me:pw --proxytunnel", ""},
	{"curl h -L -e 'a;auto'", "--header 'Referer: a'", "lost: -e with ;auto"},
	{"curl h -G --json a", "--header 'Accept: application/json' --header 'Content-Type: application/json'", ""},
	{"curl 'h/[1-9]'", "http://h", "lost: the list or range"},
	{"curl h --retry 3 -x ''", "http://h", "no equivalent, so left out: --retry"},
	{"memtier_benchmark -t1 -c1 -n allkeys --key-minimum 1 --key-maximum 1 --command 'SET {user}__key__ a__key__b__key__'",
		`--no-placeholders --cluster off --connections 1 --requests 10000 --command 'SET {user}__key__ a__key__b\__key__'`, "--no-placeholders is there"},
	{"redis-benchmark -r 9 set __rand_int__:__rand_int__ __data__", `--command 'set __key__:__key__ \__data__'`, ""},
	{"redis-benchmark --cluster -t get", "--cluster on", "lost: --cluster"},
}

func TestTranslations(t *testing.T) {
	for _, c := range translations {
		result, err := Import([]string{c.command}, inputs, traffic.Options{})
		if err != nil || len(result.Runs) != 1 {
			t.Errorf("%s: %d runs, %v", c.command, len(result.Runs), err)
			continue
		}
		p := result.Runs[0].Plan
		if got := p.CommandLine(); !strings.Contains(got, c.want) {
			t.Errorf("%s\n got %s\nwant %s", c.command, got, c.want)
		}
		if result.Lost != nil {
			result.Notes = append(result.Notes, "lost: "+strings.Join(result.Lost, ", "))
		}
		if (result.Lost != nil) != strings.HasPrefix(c.note, "lost") {
			t.Errorf("%s: lost %q", c.command, result.Lost)
		}
		if notes := strings.Join(result.Notes, "\n"); !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%s: notes %q, want %q", c.command, notes, c.note)
		}
		if _, err := plan.Build(p, inputs); err != nil {
			t.Errorf("%s: knee refuses the result: %v", c.command, err)
		}
	}
}

func TestSplit(t *testing.T) {
	for text, want := range map[string][]string{
		`c "{""k"":""v""}" ""`:                                 {`{"k":"v"}`, ""},
		`c "a"%"20b"%""%"" "C:\\d"`:                            {"a%20b%%", `C:\d`},
		"c \"a\"^\r\n\r\n\"b\" -H \"x: 'y'\"":                  {"a\nb", "-H", "x: 'y'"},
		`c "x^%^20y&z" "^{^\^"k^\^":1^}"`:                      {"x%20y&z", `{"k":1}`},
		"c \"$a^b&c\" ^\n  \"{\\\"k\\\":\\\"%KEY%\\\"}\" a^&b": {"$a^b&c", `{"k":"k+y="}`, "a&b"},
		"c ^\"a^\n\nb^\" ^\n ^\"it 'is'^\"":                    {"a\nb", "it 'is'"},
		`c 'a ^"b""' "^[a-z]" a\ b # no`:                       {`a ^"b""`, "^[a-z]", "a b"},
		`c "a ""$KEY" "100%" * $'\u00e9\x21%20%s' x{a}`:        {"a k+y=", "100%", "*", "é!%20%s", "x{a}"},
	} {
		if got, err := Split(text, inputs); err != nil || !slices.Equal(got[1:], want) {
			t.Errorf("%s gave %q, %v", text, got, err)
		}
	}
}

func TestRedisBenchmarkTestsRunInItsOrder(t *testing.T) {
	result, err := Import(strings.Fields("redis-benchmark -t get,LRANGE_100,set"), inputs, traffic.Options{})
	var names []string
	for _, run := range result.Runs {
		names = append(names, run.Name)
	}
	if want := []string{"set", "get", "lrange_fill", "lrange_100"}; err != nil || !slices.Equal(names, want) {
		t.Errorf("got %q, %v; want %q", names, err, want)
	}
}

func TestACertificatesPassphraseIsLeftOut(t *testing.T) {
	result, err := Import([]string{"curl https://h -E c.pem:hunter2"}, inputs, traffic.Options{})
	if all := fmt.Sprint(result); err != nil || strings.Contains(all, "hunter2") || !strings.Contains(all, "the passphrase in -E") {
		t.Errorf("%s, %v", all, err)
	}
}

func TestRefusals(t *testing.T) {
	for command, want := range map[string]string{
		"":                                         "nothing to import",
		"redis-benchmrk":                           "redis-benchmark",
		"memtier_benchmark -a hunter2 -c many":     "-c takes a whole number",
		"memtier_benchmark -t 0":                   "-t takes a whole number",
		"memtier_benchmark -a my hunter2":          "put quotes around",
		"memtier_benchmark -n 5 --test-time 5":     "either",
		"memtier_benchmark -P memcache_text":       "knee speaks Redis",
		"memtier_benchmark --command-ratio 2":      "must follow",
		"memtier_benchmark --ratio":                "needs a value",
		"memtier_benchmark -c 5 --run":             "before the tool's name",
		"memtier_benchmark --key-minimum 20000000": "below --key-minimum",
		"redis-benchmark --new flushall":           "unknown flag --new",
		"redis-benchmark -t sett":                  "no test",
		"fortio server":                            "only fortio load",
		"wrk -t 4 -c 2 http://h/":                  "fewer connections",
		"locust -u 5":                              "--host",
		"curl -u me:hunter2":                       "give one URL",
		"curl 'http://h/":                          "not closed",
		"curl http://h/{1..9999999999}":            "needs a shell",
		"curl http://h/ | sh":                      "needs a shell",
		`curl http://h/ -H "A: $(id)"`:             "needs a shell",
		`curl http://h/ -H "Authorization: $NONE"`: "$NONE, which is not set",
	} {
		if _, err := Import([]string{command}, inputs, traffic.Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v, want %q", command, err, want)
		}
	}
}

func FuzzImport(f *testing.F) {
	for _, c := range translations {
		f.Add(c.command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		result, err := Import([]string{command}, inputs, traffic.Options{})
		if err != nil {
			result.Notes = []string{err.Error()}
		} else if len(result.Runs) == 0 {
			t.Error("neither a run nor an error")
		}
		if said := strings.Join(append(result.Notes, result.Lost...), ""); strings.ContainsAny(said, "\x1b\n") {
			t.Errorf("%q is not safe to print", said)
		}
	})
}
