package template

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/knee/knee/engine/protocol/option"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "user_id,city\n1,Zürich\n2,\"a, b\"\n3,\n"
	encode := func(e encoding.Encoding) string {
		text, _ := e.NewEncoder().String(clean)
		return text
	}
	for name, data := range map[string]string{
		"clean":          clean,
		"BOM":            "\ufeff" + clean,
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":         encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"other spelling": "User ID , CITY\n\"1\", Zürich\n\"2\", \"a, b\"\n\"3\",",
		"semicolons":     "user_id;city\n1;Zürich\n2;a, b\n3;\n",
		"tabs":           "user_id\tcity\n1\tZürich\n2\ta, b\n3\t\n",
		"sep line":       "sep=|\nuser_id|city\n1|Zürich\n2|a, b\n3|\n",
		"blank rows":     "\nuser_id,city,,\n,,,\n1,Zürich,,\n\n2,\"a, b\",,\n3,,,\n,,,\n",
		"title":          "Customers of 2025\n\n" + clean,
		"padded title":   "city;\nuser_id;city\n1;Zürich\n2;a, b\n3;\n",
		"fenced":         "```csv\n" + clean + "```\n",
	} {
		t.Run(name, func(t *testing.T) {
			got := strings.Join(mustRender(t, "{city}={user_id}", Raw, data, "", 4), "|")
			if want := "Zürich=1|a, b=2|=3|Zürich=1"; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestOneColumn(t *testing.T) {
	for data, want := range map[string]string{
		"Tokens for staging\ntoken\na\nb\n":      "a b a",
		"token\nTV 55\" black\n```go\n":          "TV 55\" black ```go TV 55\" black",
		"n\ttoken\n\t5\"\n1\"\t\"a\"\"\r\nb\"\n": "5\" a\"\nb 5\"",
		"token\nx=1;y=2\nx=3;y=4\n":              "x=1;y=2 x=3;y=4 x=1;y=2",
	} {
		if got := strings.Join(mustRender(t, "{token}", Raw, data, "", 3), " "); got != want {
			t.Errorf("%q gave %s, want %s", data, got, want)
		}
	}
}

func TestDoubtfulFilesAreRefusedWithTheLine(t *testing.T) {
	for data, want := range map[string]string{
		"\n\n":                           "is empty",
		"PK\x03\x04\x00\x00":             "line 1 is not UTF-8 text: save the file as UTF-8 CSV",
		"b\n日本\nx\xe9y\n":                "line 3 is not UTF-8 text: save the file as UTF-8 CSV, or name its encoding, as in --data-encoding",
		"b,c\n1,2\n\ufeffb,c\n":          "line 3: the row repeats the column names",
		"al@example.com,hunter22\nx,y\n": "only what looks like values",
		"b\napple\nb\npear\n":            "line 3: the row repeats the column names",
		"a,b\n1,\"Big\" TV\n2,\"c\"\n":   "line 2: a quote is out of place",
		"a,b\n1\",\"open\n2,3":           "line 2: a quote is out of place",
		"name\na\nb\nc\n":                "no such column, only name",
		"a,b\n":                          "line 1: there are no rows",
		"a,b\n1,2\n1,5,3\n":              "line 3: 3 values under 2 names",
		"a,b\n1,2\nTotal\n":              "line 3: the row ends before column 2",
		"a,b\n1,\"open\n2,3\n":           "line 2: a quote is out of place",
		"a,B,b\n1,2,3\n":                 "line 1: columns 2 and 3 have the same name",
		strings.Repeat("b,", 1e4):        "line 1: more than 1000 columns",
	} {
		if _, _, err := build("{b}", Raw, data, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q gave %v, want %q", data, err, want)
		}
	}
}

func TestNamedEncodings(t *testing.T) {
	for _, c := range []struct{ name, data, want string }{
		{"cp1252", "a\n\x80\xe9\n", "€é"},
		{"Shift_JIS", "a\n\x93\xfa\x96\x7b\n", "日本"},
		{"utf-16be", "\x00a\x00\n\x00\xe9", "é"},
		{"latin1", "\ufeffa\né\n", "é"},
		{"shift_jis", "a\nb\n\x93\n", "line 3 is not in the file's encoding"},
	} {
		var settings Settings
		if err := option.Apply(settings.Options(), "data", "d", "data-encoding", c.name); err != nil {
			t.Fatal(err)
		}
		set, err := settings.Load(option.Recorded{Files: map[string][]byte{"d": []byte(c.data)}})
		if err != nil {
			if !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: %v", c.name, err)
			}
			continue
		}
		compiled, _ := set.Compile("{a}", Raw)
		if got := render(set, compiled, 1)[0]; got != c.want {
			t.Errorf("%s gave %q, want %q", c.name, got, c.want)
		}
	}
}
