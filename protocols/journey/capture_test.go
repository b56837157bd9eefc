package journey

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/expression"
	"github.com/knee/knee/protocols/template"
)

const page = `<!doctype html><meta content="m&amp;1" name=csrf-token><!-- <input name=_csrf value=old> -->
<script>let a = '<input name="_csrf" value="script">'</script>
<INPUT VALUE='a&#43;b/=' type=hidden NAME="_csrf"/><input name=empty><textarea name=note> two &lt; </textarea>
<select name=other><option>no</select><select name=size><option value=s>Small<option>Large</select>
<input type=radio name=r value=r1><input type=radio name=r value=r2 checked><input type=checkbox name=cb>
<select name=s><option value="">choose<option value=o1>1<option selected value=o2>2<option disabled>o3</select>`

func TestCaptures(t *testing.T) {
	const store = "\ufeff" + `{"b": {"id": 1.50}, "a": {"id": null}, "c": {"id": "x\u00e9"}, "0": [[], [5, 6, 7]], "a.b": true}`
	for _, c := range []struct{ body, source, selector, pick, want string }{
		{store, "json", "$.*.id", "all", `[1.50,"xé"]`},
		{store, "json", "$..id", "last", "xé"},
		{store, "json", "$[?@.id > 1]", "first", `{"id": 1.50}`},
		{store, "json", "$['0'][1][-1]", "first", "7"},
		{store, "json", "$['0'][1][::-1]", "all", "[7,6,5]"},
		{store, "json", "['a.b']", "first", "true"},
		{store, "json", "$[0]", "first", ""},
		{`[null, 4]`, "json", "$[*]", "first", "4"},
		{`{"id": 1, "cut": "sho`, "json", "id", "first", ""},
		{page, "form", "_csrf", "all", `["a+b/="]`},
		{page, "form", "csrf-token", "first", "m&1"},
		{page, "form", "note", "first", "two <"},
		{page, "form", "size", "all", `["s","Large"]`},
		{page, "form", "r", "first", "r2"},
		{page, "form", "cb", "first", "on"},
		{page, "form", "s", "first", "o2"},
		{page, "form", "s", "all", `["o1","o2"]`},
		{page, "form", "empty", "all", `[""]`},
		{"a=1 b=22", "regex", `\w=(\d+)`, "last", "22"},
		{"a=1 b=22", "regex", `b=\d`, "first", "b=2"},
		{"a=1 b=22", "regex", `x=(\d)|a=(\d)`, "first", "1"},
	} {
		var one capture
		must(option.Apply(one.Options(), c.source, c.selector, "pick", c.pick))
		must(one.compile())
		var reply Reply
		if reply.Reset(200, "", c.body); one.take(&reply, 0, nil).Text != c.want {
			t.Errorf("%s %s gave %q, want %q", c.source, c.selector, one.take(&reply, 0, nil).Text, c.want)
		}
	}
}

func TestEquals(t *testing.T) {
	number, text := template.Value{Text: "1.50", Type: template.Encoded}, template.Value{Text: "1.50", Type: template.String}
	if !Equals(number, "1.5") || Equals(text, "1.5") || !Equals(template.Value{Text: "2.0", Type: template.Encoded}, "2") ||
		Equals(template.Value{Text: "9007199254740993", Type: template.Encoded}, "9007199254740992") {
		t.Error("numbers are compared by their values, and texts by their letters")
	}
}

func hasRepeatedNames(document string) bool {
	compact, _ := json.Marshal(expression.FromJSON(document))
	return strings.Count(string(compact), ":") != strings.Count(document, ":")
}

// The walk through the text must find what the library finds in the decoded document.
func FuzzJSONPath(f *testing.F) {
	for _, path := range []string{"$.items[*].id", "$.*[1]", "$..id", "$['say']", "$", "$.items[?@.stock]"} {
		f.Add(path, shelf)
	}
	f.Fuzz(func(t *testing.T, query, document string) {
		path, err := ParseJSONPath(query)
		if err != nil || len(query) > 60 || !json.Valid([]byte(document)) || !utf8.ValidString(document) ||
			strings.Contains(strings.ToLower(document), `\ud`) || hasRepeatedNames(document) {
			return
		}
		want := path.query.Select(expression.FromJSON(document))
		for _, value := range path.Select(nil, document, math.MaxInt32) {
			i := slices.IndexFunc(want, func(node any) bool { return reflect.DeepEqual(node, operandOf(value)) })
			if i < 0 {
				t.Fatalf("%s found %+v, which is not among %v", query, value, want)
			}
			want = slices.Delete(want, i, i+1)
		}
		if len(want) > 0 {
			t.Fatalf("%s missed %v", query, want)
		}
	})
}

func FuzzForm(f *testing.F) {
	f.Add(page, "size")
	f.Fuzz(func(t *testing.T, page, name string) {
		all, first := fieldValues(page, name, math.MaxInt32), fieldValues(page, name, 1)
		if len(first) > 1 || len(first) == 0 && len(all) > 0 {
			t.Errorf("the first of %q is %q", all, first)
		}
	})
}
