package visit

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
)

// har makes a recording of exchanges such as "POST /a|Name: value||body => 200|Name: value||body", one to a second.
func har(exchanges ...string) string {
	type object = map[string]any
	message := func(text string) (first string, headers []object, body string) {
		head, body, _ := strings.Cut(text, "||")
		lines := strings.Split(head, "|")
		for _, line := range lines[1:] {
			name, value, _ := strings.Cut(line, ": ")
			headers = append(headers, object{"name": name, "value": value})
		}
		return lines[0], headers, body
	}
	typeOf := func(body, otherwise string) string {
		if json.Valid([]byte(body)) {
			return "application/json"
		}
		return otherwise
	}
	var entries []object
	for i, exchange := range exchanges {
		sent, received, _ := strings.Cut(exchange, " => ")
		line, headers, body := message(sent)
		status, replyHeaders, reply := message(received)
		method, url, _ := strings.Cut(line, " ")
		if url[0] == '/' {
			url = "https://shop.example" + url
		}
		entries = append(entries, object{
			"startedDateTime": time.Unix(1e9+int64(i), 0).UTC().Format(time.RFC3339), "time": 0.5, "_fetchType": "Network Load",
			"request":  object{"method": method, "url": url, "headers": headers, "postData": object{"text": body, "mimeType": typeOf(body, "application/x-www-form-urlencoded")}},
			"response": object{"status": json.Number(status), "headers": replyHeaders, "content": object{"text": reply, "mimeType": typeOf(reply, "text/html")}},
		})
	}
	text, _ := json.MarshalIndent(object{"log": object{"entries": entries}}, "", " ")
	return string(text)
}

// imported returns a line for each entry and each note, and checks that knee takes the plan.
func imported(recording string, options traffic.Options, flags ...string) (string, error) {
	exchanges, err := ReadHAR(traffic.File{Name: "a.har", Reader: strings.NewReader(recording)})
	if err != nil {
		return "", err
	}
	inputs := option.Recorded{Files: map[string][]byte{"users.csv": []byte("user,password\na,b\n")}}
	options.Keep = func(name string, data []byte) (string, error) { inputs.Files[name] = data; return name, nil }
	result, err := Import(exchanges, options)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	write := func(stage string, entries []plan.Entry) {
		for _, e := range entries {
			out.WriteString(stage)
			for _, s := range slices.DeleteFunc(slices.Clone(e.Settings), func(s plan.Setting) bool { return s.Name == "name" }) {
				fmt.Fprintf(&out, "|%s %s", s.Name, s.Value)
			}
			for _, c := range e.Captures {
				fmt.Fprintf(&out, "|%s <- %s %s", c.Name, c.Settings[0].Name, c.Settings[0].Value)
			}
			out.WriteString("\n")
		}
	}
	p := result.Plan
	write("target", []plan.Entry{{Settings: p.Settings}})
	write("setup", p.Setup)
	write("login", p.Login)
	write("visit", p.Journeys[0].Flow)
	inputs.Env, p.Targets = result.Secrets, []plan.TargetSpec{{URL: "http://h"}}
	for pair := range slices.Chunk(flags, 2) {
		p.Add(pair[0], pair[1])
	}
	if strings.Contains(string(p.YAML("")), "hunter2") {
		out.WriteString("hunter2 is in the preset")
	}
	_, err = plan.Build(p, inputs)
	return out.String() + strings.Join(result.Notes, "\n"), err
}

const signIn = "POST /login||email=ann%40a.example&password=hunter2 => 200|Set-Cookie: s=1"

var visits = []struct {
	name      string
	exchanges []string
	want      []string
}{
	{"a form login", []string{
		"GET /about => 200||<p>", "GET /home => 302|Location: /login", `GET /login => 200||<input name=_csrf value="hunter2-a1">`,
		"POST /login|Origin: https://shop.example||_csrf=hunter2-a1&email=ann%40a.example&password=hunter2%7B => 302|Location: /home|Set-Cookie: s=hunter2",
		"GET /home|Cookie: s=hunter2|If-None-Match: x => 304", "GET /a.css => 200|Content-Type: text/css", "GET https://ads.example/x => 200", "GET /gone => 404", "GET /logout => 200", "GET / => 200",
	}, []string{
		"setup|set password=KNEE_PASSWORD\nlogin|path /home|expect-status 302\nlogin|path /login|expect-status 200|csrf <- form _csrf\n" +
			"login|path /login|header Origin: {target:origin}|form _csrf={csrf}|form email={username}|form password={password}|expect-status 302" +
			`|check landing endsWith "/home"|landing <- header Location` + "\n" +
			"visit|path /about|expect-status 200|think 800ms..1.2s\nvisit|path /home|expect-status 200\n",
		"chooses: ads.example", "static files: a.css", "GET /gone: 404", "2 requests from the logout on",
	}},
	{"what went before the login", []string{
		"GET http://shop.example/old => 307|Location: https://shop.example/old", "GET /old => 200||<p>", "GET /logout => 200||<p>",
		`GET /login => 200||<input name=_csrf value="hunter2-a1">`, `POST /login||_csrf=hunter2-a1&user=admin&password=hunter2-typo => 200||<input name=_csrf value="hunter2-b2">`,
		"POST /login||_csrf=hunter2-b2&user=admin&password=hunter2 => 200|Set-Cookie: s=1||<p>", "GET /admin => 200||<p>",
	}, []string{
		"=KNEE_PASSWORD\nlogin|path /login|expect-status 200|csrf <- form _csrf\n" +
			"login|path /login|form _csrf={csrf}|form user={username}|form password={password}|expect-status 200\nvisit|path /admin|expect-status 200\n",
	}},
	{"forms that Safari folds into their redirects", []string{
		"GET /login => 200|Set-Cookie: a=1; expires=Wed, 29 Dec 2027 05:44:37 GMT, b=2", "GET /home|Referer: https://shop.example/login|Cookie: b=2; s=hunter2||user=ann&password=hunter2 => 200||<p>",
		"GET /orders/17|Referer: https://shop.example/home|Cookie: s=hunter2||item=cup => 200||<p>", "POST /pay => 303|Location: /paid", "GET /paid||sum=5 => 200||<p>",
	}, []string{
		"target|location false\n", "login|path /login|header Origin: {target:origin}|form user={username}|form password={password}|expect-status 3xx|check landing",
		"visit|path /home|expect-status 200", "form item=cup|expect-status 3xx|location <- header Location\nvisit|path {raw:location}|expect", "sum=5|expect-status 303", "path /paid|expect",
	}},
	{"pages that are only named like a login", []string{signIn, "POST /admin/auth/group/1/change/||a=1 => 200"}, []string{"visit|path /admin/auth/group/1/change/"}},
	{"a write that is only named like a login", []string{signIn, "POST /auth/mfa/verify||a=1 => 200", "POST /api/sessions||a=1 => 200"},
		[]string{"login|path /auth/mfa/verify", "visit|path /api/sessions"}},
	{"a secret that is only stored", []string{"GET /one|Cookie: sid=hunter2a => 200||{}", `PATCH /two||{"name":"a","client_secret":"hunter2b"} => 200||{}`},
		[]string{"${KNEE_COOKIE}|location false\nsetup|set client_secret=KNEE_CLIENT_SECRET\nvisit|path /one"}},
	{"a password in a nested field", []string{"POST /in||user%5Bname%5D=ann&user%5Bpw%5D=hunter2 => 200||{}", "GET /a => 200||{}"},
		[]string{"login|path /in", "own cookies by logging in"}},
	{"numbers that only look like ids", []string{`GET /products => 200||[{"id":1},{"id":2}]`, "GET /v/2/users/2/logout-url => 200||{}", `POST /a||{"userId":2} => 200||{}`},
		[]string{"path /v/2/users/2/logout-url|", `body {"userId":2}`}},
	{"a user who is made in a session", []string{"POST /admin/users|Cookie: sid=hunter2a||email=a&password=hunter2 => 200||{}", "GET /me|Cookie: sid=hunter2a => 200||{}"},
		[]string{"${KNEE_COOKIE}|location false\nsetup|set password=KNEE_PASSWORD\nvisit|path /admin/users"}},
	{"secrets by their surroundings", []string{
		"GET /form => 200||<input type=password name=f2>", "POST /s||f1=ann&f2=hunter2&recovery_code=hunter2b => 200||<p>", `POST /mfa||{"code":"hunter2"} => 200||{}`,
	}, []string{"form f2={password}"}},
	{"a password by position", []string{
		`POST /rpc||{"method":"user.login","params":["hunter2-db","ann","hunter2","en"],"id":1} => 200||{}`, `POST /rpc||{"method":"list","params":["cats","hunter2"]} => 200||{}`,
		`POST /rpc||{"method":"setPassword","params":["hunter2","hunter2b"]} => 200||{}`,
	}, []string{`"params":["{credential}","{username}","{password}",`, "login|path /rpc", `"params":["cats","{password}"]`}},
	{"a password under a letter", []string{"POST /login||u=ann&p=hunter2&next=home => 200||<p>"}, []string{"form u={username}|form p={password}|form next=home"}},
	{"a login of no known form", []string{
		"POST /rpc|Content-Type: text/xml||<methodName>login</methodName><value>ann</value><value>hunter2</value> => 200", "GET /a?appid=hunter2a1b2c3d4e5f6 => 200",
	}, []string{"set credentials=KNEE_CREDENTIALS", "body {raw:credentials}", "appid={appid}"}},
	{"small ids go by their names", []string{
		`GET /api/products?page=1 => 200||{"page":1,"items":[{"id":2},{"id":1,"stock":1}]}`,
		`POST /api/orders||{"productId":1,"quantity":1} => 201||{"id":1,"productId":1}`, `GET /api/orders => 200||[{"id":1}]`,
		`PUT /api/orders/1/lines||{"product":{"id":2},"page":1} => 200`, `GET /api/me => 200||{"id":3}`, "GET /api/shelves/3 => 200", "GET /api/users/3 => 200",
	}, []string{
		"product_id <- json $.items[1].id", `body {"productId":{product_id},"quantity":1}`, "order_id <- json $.id", "path /api/orders/{order_id}/lines",
		`{"product":{"id":{product_id_2}},"page":1}`, "path /api/shelves/3|", "path /api/users/{user_id}|",
	}},
	{"redirects, links and scripts", []string{
		"POST /orders||a=1 => 303|Location: https://shop.example/orders/7?new", `GET /orders/7?new => 200||<a href="/items/5"><a href="/items/6"><script>go({"csrf":"hunter2/a+b"})`,
		"GET /items/6 => 200", "DELETE /orders/7|X-Csrf: hunter2/a+b => 204",
	}, []string{
		"location <- header Location", `set order_id=split(split(location, "/orders/")[1], "?")[0]`, "path {raw:location}", "path /items/{item_id}",
		`item_id <- regex (?s)^(?:.*?<a href="/items/){2}`, "path /orders/{order_id}|header X-Csrf: {csrf}",
	}},
	{"a token in an encoded cookie", []string{"GET / => 200|Set-Cookie: XSRF-TOKEN=hunter2abc%3D||<p>", "POST /a|X-XSRF-TOKEN: hunter2abc=|Cookie: XSRF-TOKEN=hunter2abc%3D; _ga=1 => 200"},
		[]string{"xsrf_token_encoded <- cookie XSRF-TOKEN\nvisit|set xsrf_token=fromURL(xsrf_token_encoded)", "X-XSRF-TOKEN: {xsrf_token}|expect"}},
	{"a token that each reply replaces", []string{
		signIn + `||{"csrf":"hunter2-1"}`, `POST /a|X-Csrf: hunter2-1 => 200||{"csrf":"hunter2-2"}`, `POST /b|X-Csrf: hunter2-2 => 200||{"csrf":"hunter2-3"}`,
	}, []string{"path /b|header X-Csrf: {csrf}|expect-status 200|csrf <- json $.csrf"}},
	{"a sanitised export", []string{
		"GET /login => 200", `POST /login||{"user":"ann","password":"hunter2","_csrf":"hunter2-a1"} => 200||{"data":{"accessToken":"hunter2-b2"}}`, "GET /api/a => 200||{}",
	}, []string{"csrf <- form _csrf", "access_token <- json $.data.accessToken", "path /api/a|bearer {access_token}", "no Cookie, Set-Cookie or Authorization", "lacks the bodies"}},
	{"a session from before", []string{
		"GET /reset/hunter2a1b2c3d4?next=%2Fa%3Ftoken%3Dhunter2b&id=507f1f77bcf86cd799439011|Cookie: s=hunter2c|Authorization: Bearer hunter2d|X-Api-Key: hunter2e => 200",
		"POST /soap|Content-Type: text/xml|Authorization: Bearer hunter2d||<a><token>hunter2f</token>{b}${c}</a> => 200",
	}, []string{"Cookie: ${KNEE_COOKIE}|location false|bearer ${KNEE_BEARER}", "&id=507f1f77bcf86cd799439011|", `<token>{token}</token>\{b}\$${c}</a>`}},
	{"what the client made up", []string{
		`POST /notes|Idempotency-Key: 0b0e7a52-6a3c-4b0e-9d7a-111111111111||{"title":"plan-2030-a"} => 201|ETag: "v1"||{"title":"plan-2030-a"}`,
		`PUT /notes|If-Match: "v1"||{"title":"plan-2030-a"} => 200`,
	}, []string{"set idempotency_key=uuid()|", `header If-Match: {etag}|header Content-Type: application/json|body {"title":"plan-2030-a"}`}},
	{"a password in camelCase", []string{
		`POST /in||{"userName":"ann","userPwd":"hunter2"} => 200||{}`, `POST /a?loginPwd=hunter2b||{"userPass":"hunter2c","bypass":"cache","compass":"north","passenger":"bob"} => 200||{}`,
	}, []string{"login|path /in", `"bypass":"cache","compass":"north","passenger":"bob"`}},
	{"a secret below its key", []string{
		`POST /in||{"credentials":{"user":"ann","password":{"type":"plain","value":"hunter2a"}}} => 200||{}`,
		`POST /a||{"password":{"first":"hunter2b","again":{"typed":"hunter2c"}},"apiKey":{"value":"hunter2d"},"session":{"title":"Talk"},"passwordPolicy":{"level":"high"}} => 200||{}`,
	}, []string{"login|path /in", `"type":"plain"`, `"title":"Talk"`, `"level":"high"`}},
	{"a choice other than the page's", []string{
		`GET /a => 200||<select name=country_id><option value=1><option value=2 selected><option value=3></select><datalist><option value=1></datalist>` +
			`<input type=radio name=plan_id value=4><input type=radio name=plan_id value=5 checked>`,
		"POST /b||country_id=1&plan_id=4 => 200", "POST /c||country_id=2&plan_id=5 => 200",
	}, []string{"path /b|form country_id=1|form plan_id=4|", "path /c|form country_id={country_id}|form plan_id={plan_id}|"}},
	{"a script's cookie beside a session from before", []string{
		`GET /a|Cookie: sid=hunter2a => 200||{"workspace":"team-12345"}`, "GET /b|Cookie: sid=hunter2a; workspace=team-12345 => 200||{}",
	}, []string{"path /b|header Cookie: workspace={workspace}|header Cookie: ${KNEE_COOKIE}|"}},
	{"headers that are named like pseudo-headers", []string{"GET /a|:path: /a|Version: 2|Path: b|Method: c|Scheme: d => 200"},
		[]string{"location false|header Version: 2|header Path: b|header Method: c|header Scheme: d\n"}},
	{"secrets whose exported values may need escaping", []string{
		`POST /login||{"user":"ann","password":"hunter2"} => 200||{}`, "GET /a?token=hunter2b => 200", "POST /b||pin=hunter2c => 200",
		"POST /c|Content-Type: text/xml||<a><sig>hunter2d</sig><otp><![CDATA[hunter2e]]></otp></a> => 200",
	}, []string{"setup|set password=KNEE_PASSWORD", `"password":"{password}"`, "?token={token}", "form pin={pin}", "<sig>{sig}<", "[{raw:otp}]"}},
	{"an element that is named secret", []string{"POST /a|Content-Type: text/xml||<a><secret>hunter2</secret></a> => 200"}, []string{"<secret>{secret}<"}},
	{"an upload that was not recorded", []string{
		"POST /a|Content-Type: multipart/form-data; boundary=b|Content-Length: 5000||--b\r\nContent-Disposition: form-data; name=\"t\"\r\n\r\n@x\r\n" +
			"--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a.png\"\r\nContent-Type: image/png\r\n\r\n\r\n--b--\r\n => 200",
	}, []string{`path /a|multipart t="@x"|multipart f={string:4`, "};filename=a.png;type=image/png", "lacks the file"}},
}

func TestVisits(t *testing.T) {
	for _, c := range visits {
		got, err := imported(har(c.exchanges...), traffic.Options{})
		missing := slices.DeleteFunc(slices.Clone(c.want), func(want string) bool { return strings.Contains(got, want) })
		if len(missing) > 0 || err != nil || strings.Contains(got, "hunter2") {
			t.Errorf("%s: %v, and no %q in\n%s", c.name, err, missing, got)
		}
	}
}

func TestCredentialsComeFromColumns(t *testing.T) {
	recording := har(signIn, "GET /users/ann%40a.example => 200")
	got, err := imported(recording, traffic.Options{HasColumn: func(name string) bool { return name == "user" || name == "password" }}, "data", "users.csv")
	if !strings.Contains(got, "form email={data:user}|form password={password}") || !strings.Contains(got, "path /users/{data:user}") || err != nil {
		t.Errorf("got %v\n%s", err, got)
	}
	if _, err := imported(recording, traffic.Options{HasColumn: func(string) bool { return false }}); err == nil || !strings.Contains(err.Error(), "no column") {
		t.Errorf("without columns: %v", err)
	}
}

func TestDamagedRecordings(t *testing.T) {
	sound := har("GET /a => 200", "GET /b => 200")
	at := strings.LastIndex(sound, `"method"`)
	line := fmt.Sprint("line ", 1+strings.Count(sound[:at], "\n"))
	for recording, want := range map[string]string{
		"":                                      "not a HAR file",
		`{"log":{"pages":[]}}`:                  "not a HAR file",
		`{"log":{"entries":[]}}`:                "no request",
		sound[:at]:                              "cut short at " + line,
		sound[:len(sound)-1]:                    "cut short",
		sound[:at] + "x" + sound[at:]:           line + " is not valid JSON",
		strings.Replace(sound, `"GET"`, "7", 1): "in entry 1, which ends here, Request.Method cannot be a JSON number",
		strings.Replace(sound, "200", `"hunter2"`, 1): "is not a number",
	} {
		if _, err := imported(recording, traffic.Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzImport(f *testing.F) {
	for _, c := range visits {
		f.Add(strings.Join(c.exchanges, "\x00"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		exchanges := slices.DeleteFunc(strings.Split(text, "\x00"), func(x string) bool {
			return !strings.HasPrefix(strings.TrimLeft(x, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), " /")
		})
		if got, err := imported(har(exchanges...), traffic.Options{}); got == "" && err == nil {
			t.Error("neither a journey nor an error")
		}
	})
}

func TestIDsStayInThePreset(t *testing.T) {
	const path = "/items/507f1f77bcf86cd799439011?sku=AB1234"
	result, err := Import([]*Exchange{{Method: "GET", URL: "http://h" + path}}, traffic.Options{})
	result.Plan.Add("bearer", "hunter2")
	if got := string(result.Plan.YAML("")); !strings.Contains(got, path) || strings.Contains(got, "hunter2") || err != nil {
		t.Errorf("got %v\n%s", err, got)
	}
}
