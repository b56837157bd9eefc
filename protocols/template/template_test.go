package template

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/internal/codectest"
)

// build compiles text with a data file, if data is not empty.
func build(text string, place Place, data, order string) (*Set, Template, error) {
	settings := Settings{Order: order}
	if data != "" {
		settings.Data = "data.csv"
	}
	set, err := settings.Load(option.Recorded{Files: map[string][]byte{"data.csv": []byte(data)}})
	if err != nil {
		return nil, Template{}, err
	}
	compiled, err := set.Compile(text, place)
	if err == nil {
		err = set.Check()
	}
	return set, compiled, err
}

// render writes n requests, from users 0, 1 and 2 in turn.
func render(set *Set, compiled Template, n int) []string {
	var shard codectest.Shard
	texts := make([]string, n)
	for i := range texts {
		r := protocol.Request{User: int32(i % 3)}
		set.Draw(&r, &shard)
		texts[i] = string(compiled.Append(nil, &r))
	}
	return texts
}

func mustRender(t *testing.T, text string, place Place, data, order string, n int) []string {
	t.Helper()
	set, compiled, err := build(text, place, data, order)
	if err != nil {
		t.Fatal(err)
	}
	return render(set, compiled, n)
}

func TestValuesAreEscapedForTheirPlace(t *testing.T) {
	const data = "name,n,zip\n\"a/b &\"\"c\"\"<\",12,007\n"
	for _, c := range []struct {
		text  string
		place Place
		want  string
	}{
		{"/{name}?q={name}", URL, "/a%2Fb%20&%22c%22%3C?q=a%2Fb+%26%22c%22%3C"},
		{"/é x/%41/{n}", URL, "/%C3%A9%20x/%41/12"},
		{"v={name}", Form, "v=a%2Fb+%26%22c%22%3C"},
		{"<v>{name}</v>", XML, "<v>a/b &amp;&#34;c&#34;&lt;</v>"},
		{"{name}", Header, `a/b &"c"<`},
		{`{"a":"\"{n}","n":{n},"z":{zip},"o":{"s":{seq}}}`, JSON, `{"a":"\"12","n":12,"z":"007","o":{"s":1}}`},
		{`{"dir":"C:\\{n}","plain":"\{n} \{other}"}`, JSON, `{"dir":"C:\\12","plain":"{n} {other}"}`},
		{`\{{n}} \${n} {\{n}} ${data:n}`, Raw, `{{n}} ${n} {{n}} $12`},
		{`{account}:{n}:{{zip}}:{user:1}`, Argument, `{account}:12:{007}:{user:1}`},
		{`{data:N} {User} \{3\}`, Raw, `12 1 \{3\}`},
	} {
		if got := mustRender(t, c.text, c.place, data, "", 1)[0]; got != c.want {
			t.Errorf("%s gave %s, want %s", c.text, got, c.want)
		}
	}
}

func TestAnyValueSurvivesItsPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.String().Draw(t, "value")
		inJSON, _ := jsonString.escape(value)
		inQuery, _ := queryValue.escape(value)
		var decoded string
		if err := json.Unmarshal([]byte(`"`+inJSON+`"`), &decoded); err != nil || decoded != value {
			t.Fatalf("JSON gave %q, %v", decoded, err)
		}
		if query, err := url.ParseQuery("v=" + inQuery); err != nil || query.Get("v") != value {
			t.Fatalf("the query gave %v, %v", query, err)
		}
	})
}

func TestOtherBracesAreLeftAlone(t *testing.T) {
	for _, text := range []string{`{}`, `{"a":{"b":[{}]}}`, `{"query":"{ me { id } posts{title}}"}`, "a{color:red}", "{seq", "\xff{seq}", "Dear {{name}}, ${x}"} {
		_, compiled, err := build(text, JSON, "", "")
		if got, constant := compiled.Constant(); err != nil || !constant || got != text {
			t.Errorf("%q became %q, %v", text, got, err)
		}
	}
}

func TestRandomValues(t *testing.T) {
	shape := regexp.MustCompile(`^\["([0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12})","(.{36})",(-?\d),"([a-zA-Z0-9]{9,11})",("a"|2)\]$`)
	ids, others := map[string]bool{}, map[string]bool{}
	const n = 2000
	for _, text := range mustRender(t, `[{uuid},"{uuid}",{int:-2..2},{string:9..11},{choice:a|2}]`, JSON, "", "", n) {
		match := shape.FindStringSubmatch(text)
		if match == nil {
			t.Fatalf("got %s", text)
		}
		ids[match[1]], ids[match[2]], ids[match[4]] = true, true, true
		others["int"+match[3]], others["length"+strconv.Itoa(len(match[4]))], others[match[5]] = true, true, true
	}
	if len(ids) != 3*n || len(others) != 5+3+2 {
		t.Errorf("%d distinct ids and strings, and %v", len(ids), others)
	}
}

func TestRowOrder(t *testing.T) {
	const data = "a,b\n1,1\n2,2\n"
	for order, want := range map[string]string{"sequence": "11 22 11 22", "user": "11 22 11 11"} {
		if got := strings.Join(mustRender(t, "{a}{b}", Raw, data, order, 4), " "); got != want {
			t.Errorf("%s gave %s, want %s", order, got, want)
		}
	}
	seen := map[string]int{}
	for _, text := range mustRender(t, "{a}{b}", Raw, data, "random", 1000) {
		seen[text]++
	}
	if len(seen) != 2 || seen["11"] < 400 || seen["22"] < 400 {
		t.Errorf("random rows gave %v", seen)
	}
}

type agentRun struct {
	protocol.Run
	index int
}

func (a agentRun) Agent() (index, count int) { return a.index, 3 }

func TestAgentsShareOneSequence(t *testing.T) {
	var all []string
	for agent := range 3 {
		set, compiled, _ := build("{seq}", Raw, "", "")
		set.Prepare(agentRun{index: agent})
		all = append(all, render(set, compiled, 2)...)
	}
	if got := strings.Join(all, " "); got != "1 4 2 5 3 6" {
		t.Errorf("got %s", got)
	}
}

func TestWritingRepeatsAndAllocatesNothing(t *testing.T) {
	set, compiled, err := build("{uuid}{seq}{user}{int:1..1M}{string:20}{choice:a|b}{a}", URL, "a\n1\n2\n", "random")
	if err != nil {
		t.Fatal(err)
	}
	var r protocol.Request
	var first, again []byte
	var shard codectest.Shard
	allocations := testing.AllocsPerRun(1000, func() {
		set.Draw(&r, &shard)
		first, again = compiled.Append(first[:0], &r), compiled.Append(again[:0], &r)
	})
	if allocations != 0 || string(first) != string(again) {
		t.Errorf("%v allocations; wrote %s and then %s", allocations, first, again)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct {
		text       string
		place      Place
		data, want string
	}{
		{"/{uid}", URL, "", "{uid}: no such placeholder"},
		{"{int:9..1}", Raw, "", "{int:9..1}"},
		{"{string:2GB}", Raw, "", "at most 1 MB"},
		{"{data:a}", Raw, "", "--data"},
		{"{emial}", JSON, "email\nx\n", "no such column, only email"},
		{"{emial}", Argument, "email\nx\n", "no such column, only email"},
		{`{"to":"{{email}}"}`, JSON, "email\nx\n", "{{email}}: that is another tool's placeholder: knee's is {email}"},
		{"{{ other }}", Raw, "email\nx\n", "knee's is {other}"},
		{"${seq}", Argument, "", "knee's is {seq}"},
		{"Bearer {{token}}", Header, "", "knee's is {token}"},
		{"{user}", Raw, "user\nx\n", "{data:user}"},
		{"plain", Raw, "a,b\n1,2\n", "write one of {a}, {b}"},
		{"{a}", Header, "a\nfine\n\"x\r\nInjected: 1\"\n", "data.csv line 3: a value with a line break"},
	} {
		if _, _, err := build(c.text, c.place, c.data, ""); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, want %q", c.text, err, c.want)
		}
	}
}

var testFields = []Field{{Name: "{to}"}, {Name: "{millis}", Number: true}, {Name: "__key__"}}

func fillIndex(buf []byte, field int) []byte { return strconv.AppendInt(buf, int64(field), 10) }

func TestFields(t *testing.T) {
	for _, c := range []struct {
		text  string
		place Place
		want  string
	}{
		{`[{to},"{to}",{millis},\{to},{seq}]`, JSON, `["0","0",1,{to},1]`},
		{`{__key__}:__key__:\__key__`, Argument, `{2}:2:__key__`},
		{"\xff{seq}{to}", Raw, "\xff{seq}0"},
	} {
		compiled, err := new(Set).Compile(c.text, c.place, testFields...)
		if got := string(compiled.AppendWith(nil, new(protocol.Request), fillIndex)); got != c.want || err != nil {
			t.Errorf("%s gave %s, %v; want %s", c.text, got, err, c.want)
		}
	}
}

func TestEscapedTextIsSentAsItStands(t *testing.T) {
	piece := rapid.SampledFrom([]string{"{", "}", "$", `\`, "seq", "{to}", "{seq}", "{x}", "{int:a}", "__key__", `"`, " "})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(piece, 0, 8).Draw(t, "text"), "")
		place := rapid.SampledFrom([]Place{Raw, JSON, Header, Argument}).Draw(t, "place")
		set, fields := new(Set), testFields
		typed, ok := Escape(text, place, fields)
		if !ok {
			set.off, typed, fields = true, text, nil
		}
		compiled, err := set.Compile(typed, place, fields...)
		if got, constant := compiled.Constant(); got != text || !constant || err != nil {
			t.Fatalf("%s gave %s, %v", typed, got, err)
		}
	})
}

func FuzzCompile(f *testing.F) {
	f.Add(`/{a}?{"b":{int:-5..1k}}\{seq}{choice:x|y}{string:3}`, uint8(URL), "Title\n\na;b\n1;\"x\"\n")
	f.Add(`{"a":{a},"b":"{b}"}`, uint8(JSON), "\xff\xfea\x00,\x00b\x00\n\x001\x00,\x002\x00")
	f.Fuzz(func(t *testing.T, text string, place uint8, data string) {
		set, compiled, err := build(text, Place(place%6), data, "")
		if err != nil {
			return
		}
		got := render(set, compiled, 1)[0]
		if Place(place%6) == URL && strings.ContainsAny(got, " \r\n#") {
			t.Errorf("%q would break a request line", got)
		}
	})
}
