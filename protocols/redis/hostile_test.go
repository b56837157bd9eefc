package redis

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/testrig"
)

// fakeServer answers each command with what reply returns for its name, or else
// as a plain server without INFO would.
func fakeServer(t *testing.T, reply func(command, ownPort string) string) (url string) {
	return "redis://" + testrig.Serve(t, func(conn net.Conn) {
		for in := bufio.NewReader(conn); ; {
			command, err := readCommand(in)
			if err != nil {
				return
			}
			answer := reply(strings.ToUpper(command), portOf(conn.LocalAddr().String()))
			_, _ = io.WriteString(conn, cmp.Or(answer, "-ERR unknown command\r\n"))
		}
	})
}

// readCommand returns the name of a command whose arguments hold no blanks.
func readCommand(in *bufio.Reader) (name string, err error) {
	var count, length int
	_, err = fmt.Fscanf(in, "*%d\n", &count)
	for i := 0; i < count && err == nil; i++ {
		var word string
		if _, err = fmt.Fscanf(in, "$%d\n%s\n", &length, &word); i == 0 {
			name = word
		}
	}
	return name, err
}

func answering(answers map[string]string) func(command, ownPort string) string {
	return func(command, ownPort string) string { return strings.ReplaceAll(answers[command], "PORT", ownPort) }
}

var hostileReplies = map[string]string{
	"bad reply: not the Redis protocol": "HTTP/1.1 400 Bad Request\r\n\r\n",
	"bad reply: it declares a length":   "$999999999999\r\n",
	"bad reply: it declares a":          "*999999999999\r\n",
	"bad reply: nested more than":       strings.Repeat("*1\r\n", 1000),
	"bad reply: a line is longer":       "+" + strings.Repeat("x", 100_000),
}

func TestHostileRepliesAreCountedErrors(t *testing.T) {
	t.Parallel()
	for cause, reply := range hostileReplies {
		for _, client := range clients {
			start(t, load(1, 1, 1), fakeServer(t, answering(map[string]string{"GET": reply})), "client", client).allFail(cause)
		}
		cannotStart(t, cause, fakeServer(t, answering(map[string]string{"PING": reply})))
		cannotStart(t, cause, fakeServer(t, answering(map[string]string{"SET": reply})), "prefill", "true", "keys", "1")
		start(t, load(1, 1, 5), fakeServer(t, answering(map[string]string{"GET": "_\r\n", "CLUSTER": reply, "INFO": reply}))).allOK(5)
	}
}

func blamed(cause string) func(engine.TargetSnapshot) bool {
	return func(target engine.TargetSnapshot) bool {
		return slices.ContainsFunc(target.Errors, func(c engine.Cause) bool { return strings.HasPrefix(c.Text, cause) })
	}
}

func TestAReplyThatNobodyAskedFor(t *testing.T) {
	t.Parallel()
	url := fakeServer(t, answering(map[string]string{"GET": "_\r\n_\r\n"}))
	start(t, paced(1, 1), url).Until("the error", blamed(errUnasked.Error()))
}

func TestABodyThatNeverEndsTimesOut(t *testing.T) {
	t.Parallel()
	url := fakeServer(t, answering(map[string]string{"GET": "$1000000000\r\n" + strings.Repeat("x", 1<<20)}))
	for _, client := range clients {
		config := load(1, 1, 1)
		config.Timeout = 300 * time.Millisecond
		if got := start(t, config, url, "client", client).Wait().Total.Requests; got.TimedOut != 1 {
			t.Errorf("%s: got %+v", client, got)
		}
	}
}

func TestHostileClusters(t *testing.T) {
	t.Parallel()
	slots := func(first, last int) string {
		return fmt.Sprintf("*1\r\n*3\r\n:%d\r\n:%d\r\n*2\r\n$0\r\n\r\n:PORT\r\n", first, last)
	}
	for cause, reply := range map[string]string{
		"redirected more than 16": "-MOVED 1 :PORT\r\n",
		"redirected more than":    "-ASK 1 :PORT\r\n",
		"bad reply: a redirect":   "-MOVED 99999 :PORT\r\n",
	} {
		url := fakeServer(t, answering(map[string]string{"CLUSTER": slots(0, 16383), "ASKING": "+OK\r\n", "GET": reply, "SET": reply}))
		for _, client := range clients {
			start(t, load(1, 2, 4), url, "client", client).allFail(cause)
		}
		cannotStart(t, cause, url, "prefill", "true", "keys", "5")
	}
	for _, reply := range []string{"*0\r\n", slots(-1, 5), slots(0, 16384)} {
		cannotStart(t, "no usable slots", fakeServer(t, answering(map[string]string{"CLUSTER": reply})))
	}
}

func TestARedirectedRequestIsTimedOverAllItsHops(t *testing.T) {
	t.Parallel()
	const hop = 50 * time.Millisecond
	slowly := func(answers map[string]string) func(string, string) string {
		return func(command, port string) string {
			if command == "GET" {
				time.Sleep(hop)
			}
			return answering(answers)(command, port)
		}
	}
	slotless := fakeServer(t, slowly(map[string]string{"ASKING": "+OK\r\n", "GET": "_\r\n"}))
	url := fakeServer(t, slowly(map[string]string{
		"CLUSTER": "*1\r\n*3\r\n:0\r\n:16383\r\n*2\r\n$0\r\n\r\n:PORT\r\n",
		"GET":     "-ASK 1 " + strings.TrimPrefix(slotless, "redis://") + "\r\n",
	}))
	total := start(t, load(1, 1, 2), url).allOK(2).Total
	if total.Latency.Min() < 2*hop*99/100 || total.Service.Min() < 2*hop*99/100 {
		t.Errorf("two hops of %v took %v, with a service time of %v", hop, total.Latency.Min(), total.Service.Min())
	}
}
