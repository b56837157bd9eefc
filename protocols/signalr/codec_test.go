package signalr

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"github.com/tinylib/msgp/msgp"
	"pgregory.net/rapid"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/protocols/internal/codectest"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
)

// A bench is one open connection, without a socket.
type bench struct {
	*codectest.Shard
	codec *codec
}

func newBench(t testing.TB, flags ...string) bench {
	w := loadtest.Workload(t, Protocol, "signalr+http://host/", append([]string{"skip-probe", "true", "size", "100"}, flags...)...).(*workload)
	shard := &codectest.Shard{Run: new(codectest.Run)}
	testrig.Check(t, w.Prepare(t.Context(), shard.Run))
	b := bench{shard, w.newWorker(shard).newCodec(messageReader{framed: w.settings.transport == webSocket}, 0, "")}
	b.codec.records.handshaken = true
	b.codec.Opened(shard)
	return b
}

// invoke sends a request over a transport without frames, and returns its invocation id.
func (b bench) invoke() string {
	b.codec.Send(nil, b.Begin(0))
	return string(b.codec.mark)
}

// appendCallback sends a request, and appends the callback that returns its arguments.
func (b bench) appendCallback(records []byte) []byte {
	b.Written = b.codec.Send(b.Written[:0], b.Begin(0))
	return b.codec.encoding.appendCall(records, invocation, nil, b.codec.hub.calls[0].method, b.codec.arguments)
}

// mirrors are settings under which a hub could answer with the very message that it was sent.
var mirrors = [][]string{
	{"callback", "echo"},
	{"callback", "Echo", "hub-version", "v2", "hub-protocol", "messagepack"},
	{"callback", "Broadcast", "scenario", "broadcast"},
	{"callback", "SendToClient", "scenario", "connection", "hub-protocol", "messagepack"},
	{"callback", "SendToGroup", "scenario", "group"},
	{"callback", "Add", "method", "Add", "arguments", `[{seq}, 1.5, {"a":[true,null]}]`, "hub-protocol", "messagepack"},
}

func TestEachRecordCountsHoweverTheStreamIsCut(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		b := newBench(t, rapid.SampledFrom(mirrors).Draw(rt, "flags")...)
		b.codec.records.handshaken = false
		records := []byte("{\"minorVersion\":0}\x1e")
		for range 3 {
			records = b.appendCallback(records)
			records = b.codec.encoding.appendPing(records)
		}
		var stream []byte
		for _, payload := range codectest.Split(rt, records) {
			stream = append(stream, codectest.Frame(ws.OpBinary, true, payload)...)
		}
		if err := b.Feed(b.codec, codectest.Split(rt, stream)...); err != nil || b.OK != 3 || b.Causes != nil || b.codec.buffers.held.Load() != 0 {
			rt.Fatalf("%v, %+v, %d bytes held", err, b.Figures, b.codec.buffers.held.Load())
		}
	})
}

func TestARequestAllocatesNothing(t *testing.T) {
	for _, flags := range mirrors {
		b := newBench(t, flags...)
		var record, buf []byte
		masker := frame.NewMasker()
		allocations := testing.AllocsPerRun(1000, func() {
			record = b.appendCallback(record[:0])
			buf = codectest.Reflect(masker.Append(buf[:0], ws.OpBinary, record))
			_, _ = b.codec.Receive(b.Shard, buf[:20])
			_, _ = b.codec.Receive(b.Shard, buf[20:])
		})
		if allocations > 0 || b.OK != 1001 {
			t.Errorf("%v: %v allocations, %+v", flags, allocations, b.Figures)
		}
	}
}

func TestCompletionsAndOtherMessages(t *testing.T) {
	b := newBench(t, "completion", "true", "transport", "sse")
	fill := strings.NewReplacer("FIRST", b.invoke(), "SECOND", b.invoke(), "THIRD", b.invoke(), "\n", "\x1e")
	err := b.Feed(b.codec, []byte(fill.Replace(`{ "result" : {"error":"no", "type":7}, "invocationId": "SECOND", "type": 3, "error": null }
{"type":3,"invocationId":"FIRST","error":"too \"hard\"\\"}
{"type":3,"invocationId":"FIRST"}
{"type":42,"target":"x"}
{"type":1,"invocationId":"q","target":"Ask","arguments":[]}
{"type":7,"error":"Message count reaches limit."}
`)))
	if b.OK != 1 || !slices.Equal(b.Causes, []string{`hub error: too "hard"\`}) || !strings.HasPrefix(fmt.Sprint(err), "throttled: ") {
		t.Errorf("%+v, %v", b.Figures, err)
	}
	if !bytes.HasPrefix(b.Written, []byte(`{"type":3,"invocationId":"q","error":`)) {
		t.Errorf("a hub that waits for a result got %q", b.Written)
	}
}

func TestAListenerCountsOnlyTheCallbackThatIsNamed(t *testing.T) {
	const records = `{"type":1,"target":"Heard","arguments":[]}` + "\x1e" + `{"type":1,"target":"Other","arguments":[]}` + "\x1e"
	for want, flags := range map[int64][]string{1: {"callback", "Heard"}, 2: nil} {
		b := newBench(t, append(flags, "scenario", "listen", "transport", "sse")...)
		if err := b.Feed(b.codec, []byte(records)); err != nil || b.Counters[fanout.Outbound] != want {
			t.Errorf("%q: %v, %v", flags, err, b.Counters)
		}
	}
}

func TestAnAlteredEchoFails(t *testing.T) {
	b := newBench(t, "callback", "Echo", "transport", "sse")
	record := b.codec.Send(nil, b.Begin(0))
	record[len(record)-10] ^= 0x20
	if _ = b.Feed(b.codec, record); !slices.Equal(b.Causes, []string{causeAltered}) {
		t.Errorf("%+v", b.Figures)
	}
}

func TestAnIdleUserPingsAndGivesUpOnASilentHub(t *testing.T) {
	b := newBench(t)
	var err error
	for err == nil && b.Run.At < time.Hour {
		if b.Run.At += time.Second; b.Run.At <= 90*time.Second && b.Run.At%(15*time.Second) == 0 {
			_ = b.Feed(b.codec, codectest.Frame(ws.OpText, true, jsonEncoding{}.appendPing(nil)))
		}
		err = b.codec.Tick(b.Shard)
	}
	if pings := codectest.Unmask(t, b.Written); !errors.Is(err, errSilent) || b.Run.At != 121*time.Second || len(pings) != 8 {
		t.Errorf("%v at %v, after %d pings", err, b.Run.At, len(pings))
	}
}

func TestHostileRecords(t *testing.T) {
	endless := slices.Repeat([][]byte{make([]byte, 1<<20)}, 20)
	deep := `{"type":1,"target":"x","arguments":` + strings.Repeat("[", 1<<20)
	for name, c := range map[string]struct {
		encoding string
		parts    [][]byte
		want     error
	}{
		"endless":          {"json", endless, errTooLarge},
		"garbage":          {"json", [][]byte{[]byte("hello\x1e")}, errBadJSON},
		"no type":          {"json", [][]byte{[]byte("{}\x1e")}, errBadJSON},
		"deep":             {"json", [][]byte{[]byte(deep + strings.Repeat("]", 1<<20) + "}\x1e")}, nil},
		"deep and open":    {"json", [][]byte{[]byte(deep + "}\x1e")}, errBadJSON},
		"huge length":      {messagePack, append([][]byte{binary.AppendUvarint(nil, 1<<31-1)}, endless...), errTooLarge},
		"endless length":   {messagePack, [][]byte{bytes.Repeat([]byte{0xff}, 5)}, errBadMessagePack},
		"billions of keys": {messagePack, [][]byte{{7, 0x95, 1, 0xdf, 0xff, 0xff, 0xff, 0xff}}, errBadMessagePack},
	} {
		b := newBench(t, "hub-protocol", c.encoding, "transport", "longpoll")
		if err := b.Feed(b.codec, c.parts...); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
		if b.codec.Closed(b.Shard, nil); b.codec.buffers.held.Load() != 0 {
			t.Errorf("%s: %d bytes are still held", name, b.codec.buffers.held.Load())
		}
	}
	b := newBench(t, "transport", "longpoll")
	if b.codec.buffers.held.Store(maxHeld); !errors.Is(b.Feed(b.codec, []byte("{")), errTooMuch) {
		t.Error("the connections of a shard may hold any amount between them")
	}
}

func TestALongErrorTextIsNotKept(t *testing.T) {
	for _, encoding := range []string{"json", messagePack} {
		b := newBench(t, "completion", "true", "transport", "longpoll", "hub-protocol", encoding)
		_ = b.Feed(b.codec, b.codec.encoding.appendFailure(nil, []byte(b.invoke()), strings.Repeat("x", 1<<20)))
		if !slices.Equal(b.Causes, []string{"hub error: an error text of over 64 KB"}) {
			t.Errorf("%s: %.100q", encoding, b.Causes)
		}
	}
}

func TestAnswersDoNotPileUpForAHubThatNeverReads(t *testing.T) {
	b := newBench(t, "transport", "sse")
	ask := b.codec.encoding.appendCall(nil, invocation, bytes.Repeat([]byte("q"), 1000), "Ask", []byte("[]"))
	if err := b.Feed(b.codec, bytes.Repeat(ask, 2000)); !strings.Contains(fmt.Sprint(err), "unread") || len(b.Written) > 1<<20 {
		t.Errorf("%v, with %d bytes kept", err, len(b.Written))
	}
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("{\"type\":1,\"target\":\"Echo\",\"arguments\":[\"_ID0000000000001\"]}\x1e"), uint8(0))
	f.Add([]byte("\x09\x95\x03\x80\xa11\x03\xa2ok\x04\x93\x07\xc0\xc2"), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, mirror uint8) {
		outcome := func(parts ...[]byte) string {
			b := newBench(t, append([]string{"transport", "longpoll"}, mirrors[int(mirror)%len(mirrors)]...)...)
			b.codec.Send(nil, b.Begin(0))
			return fmt.Sprint(b.Feed(b.codec, parts...), b.Figures, string(b.Written))
		}
		if whole, bytewise := outcome(data), outcome(slices.Collect(slices.Chunk(data, 1))...); whole != bytewise {
			t.Errorf("whole: %s\nbytewise: %s", whole, bytewise)
		}
	})
}

func FuzzJSONAgainstTheLibraries(f *testing.F) {
	f.Add([]byte(` { "type" : 3, "error":"a\\\"\u00e9", "x":[1, -2.5e3, {"y" : null}, [], {}, true, ""] } `))
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, got any
		_, scanErr := parseObject(data)
		if json.Unmarshal(data, &want) != nil || !utf8.Valid(data) {
			return
		}
		if _, object := want.(map[string]any); object != (scanErr == nil) {
			t.Fatalf("%q: %v", data, scanErr)
		}
		var back bytes.Buffer
		if _, err := msgp.UnmarshalAsJSON(&back, appendPacked(nil, bytes.TrimSpace(data))); err != nil {
			t.Fatalf("%q: %v", data, err)
		}
		if err := json.Unmarshal(back.Bytes(), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q came back as %q", data, back.Bytes())
		}
	})
}

func TestMessagePackAgainstMicrosoftsPackage(t *testing.T) {
	t.Parallel()
	var d packEncoding
	long := strings.Repeat("é", 70_000)
	arguments := `[{"a.b":1700000000123,"c":[-1,2.5,true,null]},"x\"y","` + long + `"]`
	ours := d.appendPing(d.appendFailure(d.appendCall(d.appendCall(nil, invocation, nil, "Echo", []byte(arguments)), invocation, []byte("7"), "Add", []byte("[]")), []byte("8"), "no"))
	input, _ := json.Marshal(map[string]any{"read": ours, "write": json.RawMessage(`[
		{"type":1,"target":"Heard","headers":{"a":"b"},"arguments":["` + long + `"]}, {"type":1,"invocationId":"9","target":"Ask","arguments":[]},
		{"type":3,"invocationId":"1","result":"id"}, {"type":3,"invocationId":"2"}, {"type":3,"invocationId":"3","error":"no"},
		{"type":2,"invocationId":"4","item":1}, {"type":6}, {"type":7}, {"type":5,"invocationId":"4"}]`)})
	cmd := testrig.Node(t, "testdata/messagepack.js")
	cmd.Stdin = bytes.NewReader(input)
	text, err := cmd.Output()
	var output struct {
		Written []byte
		Read    []struct {
			Type                        int
			InvocationID, Target, Error string
			Arguments                   json.RawMessage
		}
	}
	if err = errors.Join(err, json.Unmarshal(text, &output)); err != nil {
		t.Fatal(err)
	}

	var got []string
	for _, m := range output.Read {
		got = append(got, fmt.Sprintf("%d|%s|%s|%s|%s", m.Type, m.InvocationID, m.Target, m.Error, m.Arguments))
	}
	if want := []string{"1||Echo||" + arguments, "1|7|Add||[]", "3|8||no|", "6||||"}; !slices.Equal(got, want) {
		t.Errorf("it read %.100q", got)
	}

	got = nil
	err = (&splitter{handshaken: true}).split(&splitBuffers{encoding: d, limit: maxRecord}, output.Written, func(record []byte, _ bool) error {
		m, err := d.parse(record)
		got = append(got, fmt.Sprintf("%d|%s|%s|%s|%s|%t", m.kind, m.id, m.target, m.result, m.problem, bytes.Contains(m.arguments, []byte(long))))
		return err
	})
	want := []string{"1||Heard|||true", "1|9|Ask|||false", "3|1||id||false", "3|2||||false", "3|3|||no|false", "2|4||||false", "6|||||false", "7|||||false", "5|||||false"}
	if err != nil || !bytes.HasSuffix(output.Written, d.appendCancel(nil, []byte("4"))) || !slices.Equal(got, want) {
		t.Errorf("we read %q, %v", got, err)
	}
}

func TestAnEscapedCallbackMatches(t *testing.T) {
	core, err := jsonEncoding{}.parse([]byte(`{"type":1,"target":"Re\u00E7u","arguments":[]}`))
	testrig.Check(t, err)
	var classic message
	testrig.Check(t, readInvocations([]byte(`[{"M":"Re\u00E7u","A":[]}]`), func(m message, _ int) { classic = m }))
	if name := []byte("Reçu"); !core.calls(name) || !classic.calls(name) {
		t.Errorf("%s and %s", core.target, classic.target)
	}
}
