package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestLine(t *testing.T) {
	for _, c := range []struct{ text, secret, want string }{
		{"\x1b[31mred\x1b[0m \x1b]0;title\a!", "", "red !"},
		{"two\nlines\u202e\x00\u009b", "", "two lines"},
		{"bad \xff byte, µs 日本", "", "bad \ufffd byte, µs 日本"},
		{"no p@ss word, nor p%40ss+word or p@ss%20word", "p@ss word", "no ***, nor *** or ***"},
		{"split hun\x00ter2", "hunter2", "split ***"},
		{"a password of a", "a", "*** password of ***"},
		{strings.Repeat("x", maxLine-4) + "hunter2", "hunter2", strings.Repeat("x", maxLine-4) + Mask},
		{strings.Repeat("é", 500), "", strings.Repeat("é", maxLine-1) + "…"},
	} {
		if got := Line(c.text, c.secret); got != c.want {
			t.Errorf("Line(%q, %q) = %q, want %q", c.text, c.secret, got, c.want)
		}
	}
}

func TestURL(t *testing.T) {
	for _, c := range []struct{ raw, want, secret string }{
		{"redis://:hunter2@cache:6380/0", "redis://:***@cache:6380/0", "hunter2"},
		{"redis://hunter2@cache", "redis://***@cache", "hunter2"},
		{"redis://:a/b#c?d=@cache", "redis://:***@cache", "a/b#c?d="},
		{"redis://:12/ab=@cache", "redis://:***@cache", "12/ab="},
		{"redis://:hunter2", "redis://:***", "hunter2"},
		{"redis://cache:6380,password=a/b=,ssl=True", "redis://cache:6380,password=***,ssl=True", "a/b="},
		{"redis+unix:///run/a@b.sock", "redis+unix:///run/a@b.sock", ""},
		{"ws://me:p%40ss@[::1]:8000-8010/ws", "ws://me:***@[::1]:8000-8010/ws", "p@ss"},
		{"http://me:secret@host/", "http://me:***@host/", "bWU6c2VjcmV0"},
		{"https://sk_live_4eC39H:@host/", "https://***:@host/", "sk_live_4eC39H"},
		{"/a;jsessionid=abc;v=2?code=x&app_key=y&foo=hunter2&page=2", "/a;jsessionid=***;v=2?code=***&app_key=***&foo=***&page=2", "abc"},
		{"http://host/services/T0/zQ7MARKER9xk/x", "http://host/services/T0/***/x", "zQ7MARKER9xk"},
		{"http://h/v1.0/oauth2/getUserByIdAndName/550e8400-e29b-41d4-a716-446655440000?q=red%20shoes&token={token}",
			"http://h/v1.0/oauth2/getUserByIdAndName/550e8400-e29b-41d4-a716-446655440000?q=red%20shoes&token={token}", ""},
		{"me:secret@host", "me:***@host", "secret"},
		{"http://host/?a=1&access_token=abc%2Fd&sig=xyz", "http://host/?a=1&access_token=***&sig=***", "abc/d"},
		{"http://host:80/@me?mail=a@b&author=x&keyword=y", "http://host:80/@me?mail=a@b&author=x&keyword=y", ""},
	} {
		if got := URL(c.raw); got != c.want {
			t.Errorf("URL(%q) = %q, want %q", c.raw, got, c.want)
		}
		if got := URLSecrets(c.raw); slices.Contains(got, c.secret) != (c.secret != "") {
			t.Errorf("URLSecrets(%q) = %q, want %q among them", c.raw, got, c.secret)
		}
	}
}

func maskedHeader(line string) string { return Masked(line, InHeader(line)) }

func TestHeader(t *testing.T) {
	for line, want := range map[string][]string{
		"Authorization: Bearer abcd":         {"Bearer abcd", "abcd"},
		"cookie: a=1; id=s3cret":             {"a=1; id=s3cret", "s3cret"},
		"X-Api-Key:abcd":                     {"abcd"},
		"X-Master-Key: abcd":                 {"abcd"},
		"X-Whatever: hunter2":                {"hunter2"},
		"Authorization: Basic bWU6cHc=":      {"Basic bWU6cHc=", "bWU6cHc=", "pw"},
		"Authorization: Bearer {token}":      nil,
		"User-Agent: Mozilla5 (X11; x86_64)": nil,
		"Idempotency-Key: abcd":              nil,
	} {
		if got := HeaderSecrets(line); !slices.Equal(got, want) {
			t.Errorf("HeaderSecrets(%q) = %q, want %q", line, got, want)
		}
		if got := maskedHeader(line); strings.HasSuffix(got, Mask) != (want != nil) {
			t.Errorf("Header(%q) = %q", line, got)
		}
	}
}

func TestInAddress(t *testing.T) {
	for raw, want := range map[string]string{
		"REDISS://ab/cd=@cache": "REDISS://***@cache", "redis://:a@b/c@cache": "redis://:***@cache", "redis+unix:///a@b.sock": "redis+unix:///a@b.sock",
	} {
		if got := Masked(raw, InAddress(raw)); got != want {
			t.Errorf("%q gave %q, want %q", raw, got, want)
		}
	}
}

func TestInText(t *testing.T) {
	for _, want := range []string{
		`{"user":"bob","password":"***","max_tokens":9,"key":"a","token":"{token}","auth":true}`, `{"pin": ***, "n": 1}`,
		`{"query":"mutation($token: String){login(password:\"***\"){t}}"}`, `login(user:"a",pin:***)`, `user=a&passwd=***&n=1`,
		`<a><w:Password Type="t">***</w:Password><b secret='***'/></a>`, `<token><![CDATA[***]]></token>`, "user: a\npassword: ***\n",
		"name=\"password\"\r\n\r\n***\r\n--", `{"name":"password","value":"***"}`, `HELLO 3 AUTH ***`, `GET session:1`,
		`{"callback":"https://me:***@host/a?page=2"}`,
	} {
		text := strings.ReplaceAll(want, Mask, "98765")
		if got := Masked(text, InText(text)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

// echoes returns the forms in which targets quote a value.
func echoes(value string) []string {
	quoted, _ := json.Marshal(value)
	return []string{
		value, value[:len(value)-3], url.QueryEscape(value), strings.ToLower(url.QueryEscape(value[:8])) + value[8:], string(quoted),
		strings.ReplaceAll(value, "/", `\/`), html.EscapeString(value), hex.EncodeToString([]byte(value)),
		base64.StdEncoding.EncodeToString([]byte("bob:" + value)), "x" + base64.RawURLEncoding.EncodeToString([]byte(value))[:15],
	}
}

func TestEchoesAreHidden(t *testing.T) {
	const secret = "p<a/s+s?wordXYZ"
	index := NewIndex(func() []string { return []string{"user;pw\r\nbob;" + secret + "\r\n"} })
	for _, echo := range echoes(secret) {
		text := "bad login " + echo + " here"
		for _, got := range []string{Hide(text, secret), index.Hide(text)} {
			if strings.ReplaceAll(got, `"`, "") != "bad login *** here" {
				t.Errorf("%q became %q", text, got)
			}
		}
	}
}

func TestIndexLeavesMessagesReadable(t *testing.T) {
	var file strings.Builder
	file.WriteString("id,search,token\n1,connection refused,hunter2\n")
	for i := range 100_000 {
		fmt.Fprintf(&file, "%d,internal error,tok%07x\n", i, i*7919)
	}
	index := NewIndex(func() []string { return []string{file.String()} })
	for text, want := range map[string]string{
		"HTTP 500 Internal Server Error":           "HTTP 500 Internal Server Error",
		"connection refused":                       "connection refused",
		`closed with 1008: {"token":"tok0001eef"}`: `closed with 1008: {"token":"***"}`,
		"denied: pin 4711, (hunter2) is wrong":     "denied: pin ***, ***) is wrong",
	} {
		if got := index.Hide(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("redis://u:p@h?token=\x1b[2J\xff", "p")
	f.Add("\xeb", "\xef") // a secret that is the first byte of U+FFFD
	f.Fuzz(func(t *testing.T, text, secret string) {
		for _, got := range []string{Line(text, secret), Cut(URL(maskedHeader(Masked(text, InText(text)))), maxLine)} {
			if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || utf8.RuneCountInString(got) > maxLine {
				t.Errorf("%q is not safe", got)
			}
		}
	})
}

func TestASecretPathLeavesItsFoldersShowing(t *testing.T) {
	secrets := []string{"/api/orders/a8Kd93jQx01Lz/receipt", "https://ann:swordfish@shop.test/cart"}
	for text, want := range map[string]string{
		"GET /api/orders/{id}":             "GET /api/orders/{id}",
		"POST /api/orders HTTP/1.1":        "POST /api/orders HTTP/1.1",
		"GET /api/orders/a8Kd93jQx01Lz/":   "GET ***",
		"GET /api/orders/a8Kd…":            "GET ***…",
		"https://ann:swordfish@shop.test/": "***",
	} {
		if got := Hide(text, secrets...); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestShortNamesOfPasswords(t *testing.T) {
	for names, want := range map[string]bool{
		"userPwd loginPwd userPass userpass userPW pwdConfirm newPass2 user[pass] cardPin smsOtp": true,
		"bypass byPass compass passenger firstPassenger isPassed upward spin ticketId":            false,
	} {
		for name := range strings.FieldsSeq(names) {
			if SecretName(name) != want {
				t.Errorf("SecretName(%q) = %v", name, !want)
			}
		}
	}
}

func TestASecretBelowItsKey(t *testing.T) {
	for _, text := range []string{
		`{"credentials":{"password":{"value":"hunter2"}}}`, `{"password": {"first":"hunter2","second":"hunter2"}}`, `<password><value>hunter2</value></password>`,
	} {
		if got := Masked(text, InText(text)); strings.Contains(got, "hunter2") {
			t.Errorf("got %s", got)
		}
	}
}

func TestASecretIsHiddenWhicheverCharactersAreEscaped(t *testing.T) {
	const secret = `my"dog&cat eats soupé`
	for _, echo := range []string{
		`my\"dog&cat eats soupé`, `my\u0022dog\u0026cat eats soup\u00E9`, `my&quot;dog&amp;cat eats soupé`, `my%22dog&cat+eats%20soup%C3%A9`,
	} {
		if got := Hide(`{"confirm":"`+echo+`"}`, secret); got != `{"confirm":"***"}` {
			t.Errorf("%s became %s", echo, got)
		}
	}
}
