package bench

import (
	"bytes"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/internal/testrig"
)

func getsOf(servers ...*testrig.Redis) func() int64 {
	return func() (n int64) {
		for _, server := range servers {
			n += testrig.NumberIn(server.CLI("info", "stats"), `keyspace_hits:(\d+)`)
		}
		return n
	}
}

// startCluster starts primaries that share the slots evenly.
func (l lab) startCluster(primaries int) (nodes []*testrig.Redis) {
	for i := range primaries {
		bus := strconv.Itoa(testrig.Port(l))
		node := testrig.StartRedis(l, "--cluster-enabled", "yes", "--cluster-port", bus)
		node.CLI("cluster", "addslotsrange", fmt.Sprint(16384*i/primaries), fmt.Sprint(16384*(i+1)/primaries-1))
		for _, other := range nodes {
			other.CLI("cluster", "meet", "127.0.0.1", strconv.Itoa(node.Port), bus)
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		testrig.Wait(l, "the cluster", func() bool {
			return testrig.NumberIn(node.CLI("cluster", "info"), `(?s)state:ok.*slots_ok:(\d+)`) == 16384
		})
	}
	return nodes
}

func (l lab) startNginx() (*testrig.Nginx, func() int64) {
	large := testrig.WriteFile(l, "large", strings.Repeat("x", 256<<10))
	nginx := testrig.StartNginx(l, testrig.NginxConfig{
		HTTP: "keepalive_requests 1000000000; sendfile on; open_file_cache max=1;",
		Server: `access_log off; location / { return 200 "ok\n"; } location = /status { stub_status; }
			location = /large { alias ` + large + `; }`,
	})
	return nginx, func() int64 { return testrig.NumberIn(testrig.Get(l, nginx.URL+"/status"), `\d+ \d+ (\d+)`) }
}

// A cheapServer costs as little as a C one: a single thread on the epoll driver.
type cheapServer struct {
	address      string
	served, open atomic.Int64
}

// An answerer appends the replies to the whole requests in data, and counts them.
type answerer func(replies, data []byte) ([]byte, int)

func (l lab) startCheap(greet func(net.Conn) error, answer answerer) *cheapServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		l.Fatal(err)
	}
	server := &cheapServer{address: listener.Addr().String()}
	greeted, done := make(chan net.Conn, 1024), make(chan struct{})
	var stopped atomic.Bool
	l.Cleanup(func() { listener.Close(); stopped.Store(true); <-done })
	go func() {
		defer close(done)
		epoll, _ := driver.Named("epoll")
		d, err := epoll.New()
		if err != nil {
			l.Error(err)
			return
		}
		defer d.Close()
		for replies := new([]byte); !stopped.Load() && d.Wait(5*time.Millisecond) == nil; d.Dispatch() {
			for len(greeted) > 0 {
				if socket, err := d.Detach(<-greeted); err == nil && socket.Start(&cheapConn{server, socket, answer, replies}) == nil {
					server.open.Add(1)
				}
			}
		}
	}()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				if greet(conn) != nil {
					conn.Close()
					return
				}
				greeted <- conn
			}()
		}
	}()
	return server
}

type cheapConn struct {
	*cheapServer
	socket  driver.Socket
	answer  answerer
	replies *[]byte
}

func (c *cheapConn) Received(data []byte) {
	var n int
	if *c.replies, n = c.answer((*c.replies)[:0], data); n > 0 {
		c.served.Add(int64(n))
		c.socket.Write(*c.replies)
	}
}

func (c *cheapConn) Skippable() int { return 0 }
func (c *cheapConn) Drained()       {}

func (c *cheapConn) Broken(error) {
	c.socket.Close()
	c.open.Add(-1)
}

// startEcho echoes WebSocket frames of up to 125 bytes, which arrive whole.
func (l lab) startEcho() *cheapServer {
	return l.startCheap(func(conn net.Conn) error {
		_, err := ws.Upgrade(conn)
		return err
	}, func(replies, data []byte) (_ []byte, n int) {
		for ; len(data) >= 6 && len(data) >= 6+int(data[1]&127) && ws.OpCode(data[0]&15) != ws.OpClose; n++ {
			payload := data[6 : 6+data[1]&127]
			ws.Cipher(payload, [4]byte(data[2:6]), 0)
			replies, data = append(append(replies, data[0], byte(len(payload))), payload...), data[6+len(payload):]
		}
		return replies, n
	})
}

// startCanned answers pipelined HTTP GETs without parsing them, at next to no cost.
func (l lab) startCanned() *cheapServer {
	const reply = "HTTP/1.1 200 OK\r\nServer: canned\r\nContent-Type: text/plain\r\nCache-Control: no-store\r\nContent-Length: 3\r\n\r\nok\n"
	many := bytes.Repeat([]byte(reply), 8192)
	return l.startCheap(func(net.Conn) error { return nil }, func(_, data []byte) ([]byte, int) {
		n := bytes.Count(data, []byte("G"))
		return many[:n*len(reply)], n
	})
}
