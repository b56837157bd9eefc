package testrig

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"testing"
)

// Listen listens on a free loopback port until the test ends.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Serve returns the address of a server that gives each connection to handle, and then closes it.
func Serve(t testing.TB, handle func(net.Conn)) string {
	t.Helper()
	listener := Listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// Get returns the body at a plain HTTP URL, whatever the status.
func Get(t testing.TB, url string) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Patience}
	response, err := client.Get(url)
	Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Check(t, err)
	return string(body)
}

// GetJSON is Get for a body of JSON.
func GetJSON[T any](t testing.TB, url string) (value T) {
	t.Helper()
	Check(t, json.Unmarshal([]byte(Get(t, url)), &value))
	return value
}

// WaitJSON waits until a URL gives this value, such as a server's own counts.
func WaitJSON[T comparable](t testing.TB, url string, want T) {
	t.Helper()
	var got T
	if !eventually(func() bool { got = GetJSON[T](t, url); return got == want }) {
		t.Fatalf("%s gives %+v, want %+v", url, got, want)
	}
}
