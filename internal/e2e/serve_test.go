//go:build unix

package e2e

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

func TestServeCountsWhatKneeSends(t *testing.T) {
	t.Parallel()
	knee := testrig.NewKnee(t)
	server := knee.Start("serve", "--port", "0")
	server.WaitOutput("Serving until")
	server.WaitOutput("/counts")
	urls := map[string]string{}
	for line := range strings.Lines(server.Stdout()) {
		fields := strings.Fields(line)
		urls[fields[0]] = fields[1]
	}
	names := []string{"http", "queue", "ws", "grpc"}
	for _, name := range names {
		knee.OK(urls[name], "-n", "123")
	}
	counts := testrig.GetJSON[map[string]int](t, urls["counts"])
	for _, name := range names {
		if counts[name] != 123 {
			t.Errorf("%s counted %d", name, counts[name])
		}
	}
	server.Signal(os.Interrupt)
	if status := server.Wait(); status != 0 {
		t.Errorf("status %d: %s", status, server.Stderr())
	}
}

func TestServeRefusesBadFlags(t *testing.T) {
	t.Parallel()
	knee := testrig.NewKnee(t)
	for _, flag := range []string{"--port=9-8", "--port=0-5", "--port=70000", "--workers=0", "--cert=missing.pem", "--host="} {
		if result := knee.Run("serve", flag); result.Status != 2 || strings.Count(result.Stderr, "\n") != 1 {
			t.Errorf("%s: %+v", flag, result)
		}
	}
}

func TestTheDemosServerEndsWithItsParent(t *testing.T) {
	t.Parallel()
	knee := testrig.NewKnee(t)
	demo := knee.Start("demo", "--headless", "--rate", "10", "-d", "5m")
	saved := awaitSavedRun(t, knee, "a reply", hasReplies)
	address := regexp.MustCompile(`127.0.0.1:\d+`).FindString(saved.Targets[0].URL)
	if !testrig.Listening(address) {
		t.Fatal("nothing listens on " + strconv.Quote(address))
	}
	demo.Signal(os.Kill)
	testrig.Wait(t, "the server's end", func() bool { return !testrig.Listening(address) })
}
