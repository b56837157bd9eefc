package journey

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/template"
)

// A jsonRequest stands in for a protocol: a request is a JSON text with placeholders.
type jsonRequest struct {
	protocol.Settings
	text string
}

// A stage runs a script against a function that answers each request.
type stage struct {
	*Program
	set      *template.Set
	requests []template.Template
	scripted []*Request
	random   *rand.Rand
	answer   func(request string) string
}

func (s *stage) Add(entry *Entry, scripted *Request) (string, error) {
	text := entry.Request.(jsonRequest).text
	request, err := s.set.Compile(text, template.JSON)
	scripted.Op, s.requests, s.scripted = uint16(len(s.scripted)), append(s.requests, request), append(s.scripted, scripted)
	return strings.Fields(text)[0], err
}

// entry takes pairs of a key and its value, with "send" for the request, "set" for
// NAME=EXPRESSION, and "capture" for NAME KEY VALUE ....
func entry(pairs ...string) Entry {
	e := Entry{Origin: "here"}
	var own []string
	for pair := range slices.Chunk(pairs, 2) {
		e.Lines = append(e.Lines, Line{pair[0], pair[1], "the line of " + pair[0]})
		switch name, rest, _ := strings.Cut(pair[1], "="); pair[0] {
		case "send":
			e.Request = jsonRequest{text: pair[1]}
		case "set":
			e.Set = append(e.Set, Line{name, rest, "here"})
		case "capture":
			words := strings.Fields(pair[1])
			c := Capture{Variable: words[0]}
			must(option.Apply(c.Options(), words[1:]...))
			e.Captures = append(e.Captures, c)
		default:
			own = append(own, pair...)
		}
	}
	must(option.Apply(e.Options(), own...))
	return e
}

func group(e Entry, flow ...Entry) Entry {
	e.Flow = flow
	return e
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func compile(script *Script, order string) (*stage, error) {
	inputs := option.Recorded{Files: map[string][]byte{"users.csv": []byte("name\nann\nbob\ncyd\n")}, Env: map[string]string{"API_KEY": "Jefe"}}
	set, err := (&template.Settings{Data: "users.csv", Order: order}).Load(inputs)
	must(err)
	s := &stage{set: set, random: rand.New(rand.NewPCG(1, 1)), answer: func(string) string { return shelf }}
	s.Program, err = Compile(script, set, inputs, s)
	return s, err
}

func oneJourney(flow ...Entry) *Script {
	return &Script{Journeys: []Journey{{Name: "buy", Weight: 1, Flow: flow}}}
}

func (s *stage) send(scripted *Request, user int32) (request, cause string) {
	request = string(s.requests[scripted.Op].Append(nil, &protocol.Request{User: user}))
	var reply Reply
	reply.Reset(200, "Location: /next\nLink: a\nlink: b\n", s.answer(request))
	return request, scripted.Take(&reply, user, s.random)
}

// walk makes a journey, and lists its requests and pauses, and how it ended if badly.
func (s *stage) walk(user int32) string {
	var log []string
	for s.Begin(user, 0, s.random); ; {
		move := s.Next(user, s.random)
		if move.Pause > 0 {
			log = append(log, move.Pause.String())
		}
		if move.Kind == protocol.Send {
			var request string
			request, move.Cause = s.send(s.scripted[move.Op], user)
			log = append(log, request)
		}
		if move.Cause != "" {
			log = append(log, "! "+move.Cause)
		}
		if move.Cause != "" || move.Kind == protocol.Finish {
			return strings.Join(log, " | ")
		}
	}
}

const shelf = `{"next": null, "zip": "007", "say": "a \"b\"", "items": [{"id": 7, "stock": 0}, {"id": 9007199254740993, "stock": 2}]}`

func TestFlows(t *testing.T) {
	list := entry("send", "list", "capture", "items json $.items[*] pick all")
	for want, flow := range map[string][]Entry{
		"a | 1s | b | 2s":       {entry("send", "a", "think", "1s"), entry("send", "b", "think", "2s")},
		"a | 1s | a | 1s | b":   {entry("send", "a", "repeat", "2", "think", "1s"), entry("send", "x", "repeat", "0"), entry("send", "b")},
		"a | b | b | a | b | b": {group(entry("repeat", "2"), entry("send", "a"), entry("send", "b", "repeat", "2"))},
		"b":                     {entry("send", "a", "chance", "0%", "think", "1s"), entry("send", "b", "if", `name == "bob" && user == 2`)},
		`list | put 7 | put 9007199254740993`: {
			list, entry("for-each", "map(items, .id)", "as", "id", "send", "put {id}"),
		},
		`list | put 9007199254740993`: {list, entry("set", "id=pick(filter(items, .stock > 0)).id", "send", "put {id}")},
		`a | put "007" "a \"b\"" "x a \"b\"" "/next" ["a","b"] 200`: {
			entry("send", "a", "capture", "zip json zip", "capture", "say json $.say", "capture", "to header location", "capture", "links header LINK pick all"),
			entry("set", "code=status", "send", `put {zip} {say} "x {say}" {to} {links} {code}`),
		},
		`sign "5bdcc146bf60"`: {entry("set", `s=hmac("sha256", API_KEY, "what do ya want for nothing?")[:12]`, "send", "sign {s}")},

		"poll 1 | 3s | poll 2 | 1s | b": {
			entry("set", "n=or(n, 0) + 1", "send", "poll {n}", "until", "n == 2", "every", "3s", "think", "1s"), entry("send", "b"),
		},
		"poll | 1s | poll | ! poll: until status == 201 did not hold in 2 tries": {entry("send", "poll", "until", "status == 201", "tries", "2")},

		"a | ! a: nothing to capture for next": {entry("send", "a", "capture", "next json $.next"), entry("send", "b")},
		"a | b 1":                              {entry("send", "a", "capture", "next json $.next default 1"), entry("send", "b {next}")},
		"a | c": {
			entry("send", "a", "capture", "next json $.next optional true"), entry("send", "b {next}", "if", "next != nil"), entry("send", "c"),
		},
		"a | ! b: {next} has no value":               {entry("send", "a", "capture", "next json $.next optional true"), entry("send", "b {next}")},
		"list | ! list: check len(items) > 2 failed": {entry("send", "list", "capture", "items json items", "check", "len(items) > 2")},
		`a | ! set n date(say): invalid date ***`: {
			entry("send", "a", "capture", "say json say"), entry("set", "n=date(say)"), entry("send", "b"),
		},
		"! buy: its loops run too long without a request": {entry("repeat", "1M", "set", "n=1"), entry("send", "a")},
	} {
		s, err := compile(oneJourney(flow...), "")
		if err != nil {
			t.Errorf("%s: %v", want, err)
		} else if got := s.walk(1); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAReplyHidesWhatWasNeverCapturedFromIt(t *testing.T) {
	s, err := compile(oneJourney(entry("send", "a", "capture", "c json $.code"),
		entry("send", "b", "capture", "d json $.link", "capture", "e json $.city secret false")), "")
	must(err)
	var reply Reply
	reply.Reset(200, "", `{"code":"482913","link":"violet","city":"Oslo"}`)
	if got := s.scripted[0].SecretsIn(&reply); !slices.Equal(got, []string{"482913", "violet"}) {
		t.Errorf("the secrets are %q", got)
	}
}

func TestChanceAndRangesKeepToTheirOdds(t *testing.T) {
	s, err := compile(oneJourney(entry("send", "a", "chance", "30%"), entry("send", "b", "repeat", "1..5", "think", "1s..3s")), "")
	must(err)
	var log strings.Builder
	for range 2000 {
		log.WriteString(s.walk(0))
	}
	if a, b := strings.Count(log.String(), "a"), strings.Count(log.String(), "b"); a < 540 || a > 660 || b < 5800 || b > 6200 {
		t.Errorf("%d and %d requests in 2,000 journeys, want 600 and 6,000", a, b)
	}
	if about := s.Journeys[0]; about.Thinking != 6*time.Second || about.LongestThinking != 15*time.Second {
		t.Errorf("%+v", about)
	}
}

type soloRun struct{ protocol.Run }

func (soloRun) Progress(string, int64, int64) {}
func (soloRun) Peers() protocol.Peers         { return nil }
func (soloRun) Agent() (int, int)             { return 0, 1 }

func TestEachUserKeepsItsOwnValuesOverTheSetups(t *testing.T) {
	script := oneJourney(entry("set", "visits=or(visits, 0) + 1", "send", "get {shared} {token} {name} {visits}"))
	script.Setup = []Entry{entry("send", "setup", "capture", "shared json $[0]")}
	script.Login = []Entry{entry("send", "login {name} {shared}", "capture", "token json $[0]")}
	for order, want := range map[string]string{
		"":         `get "setup" "login bob setup" "bob" 1, get "setup" "login ann setup" "ann" 1, get "setup" "login bob setup" "bob" 2`,
		"sequence": `get "setup" "login bob setup" "ann" 1, get "setup" "login ann setup" "bob" 1, get "setup" "login bob setup" "cyd" 2`,
	} {
		s, err := compile(script, order)
		must(err)
		s.answer = func(request string) string { return fmt.Sprintf(`["%s"]`, strings.ReplaceAll(request, `"`, "")) }
		send := func(_ context.Context, scripted *Request, user int32) (time.Duration, error) {
			s.send(scripted, user)
			return time.Millisecond, nil
		}
		_, err = s.Setup(t.Context(), soloRun{}, s.random, send)
		must(err)
		var got []string
		for _, user := range []int32{1, 0, 1} {
			_, err := s.Login(t.Context(), user, s.random, send)
			must(err)
			got = append(got, s.walk(user))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("in the order %q: got %s", order, got)
		}
		if secrets := s.set.Secrets(0); !slices.Equal(secrets, []string{"setup", "login ann setup"}) {
			t.Errorf("the secrets are %q", secrets)
		}
	}
}

func TestMistakesAreRefusedWithTheirLines(t *testing.T) {
	list := entry("send", "list", "capture", "item json $.id")
	for want, flow := range map[string][]Entry{
		"the line of send: {itme}: no such variable or column: did you mean item?": {list, entry("name", "b", "send", "b {itme}")},
		"the line of send: {item} has no value yet":                                {entry("send", "b {item}"), list},
		"the line of if: if: itme is not a variable or a column":                   {list, entry("send", "b", "if", "itme > 1")},
		"write item without braces":                                                {list, entry("send", "b", "if", "{item} > 1")},
		"the environment variable NO_KEY is not set":                               {entry("send", "b", "set", "k=NO_KEY")},
		"name is a column of users.csv":                                            {entry("send", "b", "set", "name=1")},
		"{uuid} is built in":                                                       {entry("send", "b", "set", "uuid=1")},
		"is not a JSONPath":                                                        {entry("send", "b", "capture", "x json $.a[")},
		"without look-arounds":                                                     {entry("send", "b", "capture", "x regex (?<=a)b")},
		"only one of repeat, for-each and until":                                   {entry("send", "b", "repeat", "2", "until", "true")},
		"either a request or a group":                                              {group(list, list)},
		"makes no request":                                                         {entry("think", "1s")},
	} {
		if _, err := compile(oneJourney(flow...), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRequestsOfOneNameAreToldApart(t *testing.T) {
	script := oneJourney(entry("send", "list"), entry("send", "order"), entry("send", "order"))
	script.Journeys = append(script.Journeys, Journey{Name: "browse", Weight: 3, Flow: []Entry{entry("send", "list")}})
	s, err := compile(script, "")
	must(err)
	if want := []string{"buy/list", "order", "order (2)", "browse/list"}; !slices.Equal(s.Operations, want) || s.Journeys[1].Share != 0.75 {
		t.Errorf("%q, %+v", s.Operations, s.Journeys)
	}
}
