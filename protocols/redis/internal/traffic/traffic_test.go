package traffic

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/redis/internal/keys"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/slot"
	"github.com/knee/knee/protocols/template"
)

func newPlan(pairs ...string) (*CommandSet, error) {
	s := new(Settings)
	if err := option.Apply(s.Options(), pairs...); err != nil {
		return nil, err
	}
	return NewPlan(s, nil, new(template.Set))
}

func newMix(t *testing.T, pairs ...string) *Mix {
	t.Helper()
	plan, err := newPlan(pairs...)
	if err != nil {
		t.Fatal(err)
	}
	mix, err := plan.Build(1, &keys.Clients{Agents: 1})
	if err != nil {
		t.Fatal(err)
	}
	return mix
}

// words returns a request's arguments, after checking that both forms of it agree.
func words(t *testing.T, c *Command, choice Choice) (words []string) {
	t.Helper()
	for _, argument := range c.Arguments(choice) {
		if value, ok := argument.([]byte); ok {
			argument = string(value)
		}
		words = append(words, fmt.Sprint(argument))
	}
	if got, want := c.Append(nil, choice, nil), resp.AppendCommand(nil, words...); !bytes.Equal(got, want) {
		t.Fatalf("wrote %q, want %q", got, want)
	}
	return words
}

func generate(t *testing.T, mix *Mix, n int) (requests [][]string) {
	t.Helper()
	generator := mix.NewGenerator(1, (*protocol.Sequence).Take)
	for range n {
		op, choice := generator.Next()
		requests = append(requests, words(t, mix.Commands[op], choice))
	}
	return requests
}

func TestRequests(t *testing.T) {
	for want, pairs := range map[string][]string{
		"GET k9; GET k10":                                     {},
		"GET k009; GET k010":                                  {"key-digits", "3"},
		"GET k0; GET k1; GET k0":                              {"keys", "0..1"},
		"GET k1000000000000000":                               {"keys", "1000000000000000..1000000000000000"},
		"GET k9; SET k9 xx; GET k10; GET k11":                 {"ratio", "1:2"},
		"SETEX k9 60 xx":                                      {"ratio", "1:0", "expiry", "1m"},
		"PSETEX k9 1500 xx":                                   {"ratio", "1:0", "expiry", "1.5s"},
		"SET k9 ":                                             {"ratio", "1:0", "size", "0"},
		"SET k9 x; SET k10 xxx; SET k11 xxxxx":                {"ratio", "1:0", "size", "1..5", "size-pattern", "key"},
		"SETRANGE k9 7 xx; GETRANGE k9 7 -1":                  {"ratio", "1:1", "data-offset", "7"},
		"MGET k9 k10; MGET k11 k9":                            {"mget", "2"},
		"hset u:k9:cart a|b xx":                               {"command", "hset u:__key__:cart a|b __data__"},
		"MSET k9 xx k10 xx":                                   {"command", "MSET __key__ __data__ __key__ __data__"},
		"COPY {k9}a {k9}b; COPY {k10}a {k10}b":                {"command", "COPY {__key__}a {__samekey__}b"},
		"ECHO a b \"\n\xff é {\"a\":1} ":                      {"command", ` ECHO 'a b' "\"\n\xff" "é" {"a":1} ''`},
		"XADD s * id 1; XADD s * id 2":                        {"command", "XADD s * id {seq}"},
		"SET {a}:1:k9:k10:k9 <xx>; SET {a}:2:k11:k9:k11 <xx>": {"command", "SET {a}:{seq}:__key__:__key__:__samekey__ <__data__>"},
		"SET k09-k10 {user}__key__":                           {"command", `SET __key__-__key__ \{user}\__key__`, "key-digits", "2"},
		"ECHO {seq} __key__":                                  {"command", `ECHO "\{seq} \__key__"`},
		"PING; INCR k9; PING; PING; INCR k10; PING":           {"command", "weight=2 PING", "command", "INCR __key__"},
		"GET k9; GET k10; GET k11; GET k9; GET k10; GET k11":  {"key-pattern", "Z", "command", "pattern=S GET __key__"},
	} {
		mix := newMix(t, slices.Concat([]string{"keys", "9..11", "key-prefix", "k", "key-pattern", "S:S", "size", "2"}, pairs)...)
		var got []string
		for _, request := range generate(t, mix, strings.Count(want, ";")+1) {
			got = append(got, strings.Join(request, " "))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%q gave %q, want %q", pairs, got, want)
		}
	}
}

func TestSizesAndExpiriesCoverWhatWasAskedFor(t *testing.T) {
	countBy := func(of func([]string) string, pairs ...string) map[string]int {
		counts := map[string]int{}
		for _, request := range generate(t, newMix(t, append(pairs, "ratio", "1:0")...), 4000) {
			counts[of(request)]++
		}
		return counts
	}
	value := func(request []string) string { return request[2] }
	near := func(a, b int) bool { return max(a-b, b-a) < 100 }
	for _, test := range []struct{ got, want map[string]int }{
		{countBy(value, "size", "1..2"), map[string]int{"x": 2000, "xx": 2000}},
		{countBy(value, "size", "1:3,4:1", "key-pattern", "sequential"), map[string]int{"x": 3000, "xxxx": 1000}},
		{countBy(func(request []string) string { return request[2] }, "expiry", "10..11"), map[string]int{"10": 2000, "11": 2000}},
	} {
		if !maps.EqualFunc(test.got, test.want, near) {
			t.Errorf("got %v, want about %v", test.got, test.want)
		}
	}
	if distinct := len(countBy(value, "random-data", "true")); distinct < 3950 {
		t.Errorf("only %d of 4000 random values differ", distinct)
	}
}

func TestFillCountsKeysByTheStudysFormula(t *testing.T) {
	for want, pairs := range map[string][]string{
		"GET, 1 KB, 1,699,396 keys": {"keys", "5", "fill", "75%", "capacity", "3GB"},
		"GET, 1 KB, 75% full":       {"fill", "75%"},
		"GET, 1 KB, 5 zipf keys":    {"fill", "75%", "keys", "5", "key-pattern", "zipf"},
	} {
		plan, err := newPlan(append(pairs, "size", "1024")...)
		if err != nil || plan.Summary() != want || !plan.Prefills() {
			t.Errorf("%q gave %q, %v", pairs, plan.Summary(), err)
		}
	}
}

func TestASmallerFillFollowsAFailedRunOnlyIfItsKeysAreKnown(t *testing.T) {
	larger, _ := newPlan("capacity", "1MB", "fill", "75%")
	smaller, _ := newPlan("capacity", "1MB", "fill", "25%")
	earlier, own := larger.PrefillState("server", 0), smaller.PrefillState("server", 0)
	if smaller.earlier = []earlierPrefill{{earlier, true}}; smaller.CheckFill(own) == nil {
		t.Error("it may follow a prefill that failed")
	}
	smaller.earlier = []earlierPrefill{{earlier, false}, {earlier, true}}
	if err := smaller.CheckFill(own); err != nil {
		t.Error(err)
	}
}

func TestOperationsHaveDistinctNames(t *testing.T) {
	plan, err := newPlan("command", "get a", "command", "GET b", "command", "name=hot GET c")
	if want := []string{"GET", "GET #2", "hot"}; err != nil || !slices.Equal(plan.Operations(), want) {
		t.Errorf("got %q, %v", plan.Operations(), err)
	}
}

func TestBadSettingsSayHowToFixThem(t *testing.T) {
	for want, pairs := range map[string][]string{
		"such as 1:10":         {"ratio", "0:0"},
		"as SET:GET":           {"ratio", "3"},
		"give from 1":          {"keys", "0"},
		"use uniform":          {"key-pattern", "R:X"},
		"within the keys":      {"key-median", "0"},
		"ten times":            {"keys", "10", "key-stddev", "1000"},
		"every size a weight":  {"size", "1:2,3"},
		"512":                  {"size", "1GB"},
		"needs a range":        {"size", "1:2,3:4", "size-pattern", "key"},
		"at least 1ms":         {"expiry", "0..10"},
		"cannot go with":       {"data-offset", "1", "expiry", "1"},
		"add --fill":           {"capacity", "1GB"},
		"replaces --ratio":     {"command", "PING", "ratio", "1:1"},
		"write them into it":   {"command", "PING", "expiry", "1"},
		"or --prefill-command": {"command", "PING", "expiry", "1", "prefill-command", "SET __key__ a"},
		"give a command":       {"command", "weight=2"},
		"only weight=":         {"command", "wieght=2 PING"},
		"the command's name":   {"command", "__key__"},
		"end with its quote":   {"command", "ECHO 'a"},
		"in word 3 of":         {"command", "SET a {int:9..1}"},
		"one for one":          {"command", "client reply off"},
		"add --transaction":    {"command", "MULTI"},
		"knee logs in":         {"command", "AUTH secret"},
		"exactly one __key__":  {"prefill-command", "SET a b"},
	} {
		if _, err := newPlan(pairs...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", pairs, err, want)
		}
	}
}

func TestARequestIsRoutedByItsFirstKey(t *testing.T) {
	for text, at := range map[string]int{
		"GET __key__": 1, "SADD set __key__": 1, "GET {tag}__key__": 1, "GET a{__key__}b": 1, "EVAL script 1 __key__": 3, "X __key__ __key__": 2,
		"GET {{int:1..99}}:{seq}": 1, "X {uuid} __key__-__key__": 2, "X __data__ a__data__{seq}": 2, "X {seq} __key__": 2,
	} {
		mix := newMix(t, "command", text)
		mix.LocateKeys(func([]string) (int, bool) { return at, true })
		generator := mix.NewGenerator(1, (*protocol.Sequence).Take)
		for range 20 {
			_, choice := generator.Next()
			if key := words(t, mix.Commands[0], choice)[at]; mix.Commands[0].Slot(choice, new([]byte)) != slot.Of(key) {
				t.Errorf("%s: not routed by %q", text, key)
			}
		}
	}
}

func TestARequestIsTheSameAfterTheConnectionsChange(t *testing.T) {
	plan, _ := newPlan("command", "pattern=P MSET __key__ {uuid} __key__ {seq}")
	clients := &keys.Clients{Agents: 1}
	mix, _ := plan.Build(1, clients)
	generator := mix.NewGenerator(1, (*protocol.Sequence).Take)
	for connections := range int64(20) {
		_, choice := generator.Next()
		first := words(t, mix.Commands[0], choice)
		clients.Connections.Store(connections)
		if again := words(t, mix.Commands[0], choice); !slices.Equal(first, again) {
			t.Errorf("sent %q and then %q", first, again)
		}
	}
}

func TestAnMGetStaysInOneSlotOfACluster(t *testing.T) {
	mix := newMix(t, "mget", "3", "keys", "300k")
	mix.LocateKeys(func([]string) (int, bool) { return 0, false })
	for _, request := range generate(t, mix, 1000) {
		a, b, c := request[1], request[2], request[3]
		if slot.Of(a) != slot.Of(b) || slot.Of(a) != slot.Of(c) || a == b || b == c || a == c {
			t.Fatalf("drew %q", request)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(`weight=2 pattern=z HSET u:__key__ "a\n" __data__`, "1:2,3KB:4", "0..10k")
	f.Add("COPY {__key__} '{__samekey__}'", "1..5", "7")
	f.Fuzz(func(t *testing.T, command, size, keyRange string) {
		pairs := []string{"command", command, "size", size, "keys", keyRange}
		if plan, err := newPlan(pairs...); err == nil && plan.sizes.high < 1<<16 {
			generate(t, newMix(t, pairs...), 3)
		}
	})
}
