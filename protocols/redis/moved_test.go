package redis

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
)

// answerLookUp answers one DNS question with 127.0.0.host.
func answerLookUp(conn net.Conn, host byte) {
	defer conn.Close()
	var size uint16
	_ = binary.Read(conn, binary.BigEndian, &size)
	query := make([]byte, size)
	_, _ = io.ReadFull(conn, query)
	var m dnsmessage.Message
	if m.Unpack(query) != nil {
		return
	}
	if m.Response, m.Authoritative = true, true; m.Questions[0].Type == dnsmessage.TypeA {
		m.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, host}},
		}}
	}
	answer, _ := m.Pack()
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
}

// It replaces the default resolver, and so cannot run beside other tests.
func TestLoadFollowsANameThatMoves(t *testing.T) {
	var host atomic.Uint32
	host.Store(1)
	system := net.DefaultResolver
	defer func() { net.DefaultResolver = system }()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answerLookUp(server, byte(host.Load()))
		return client, nil
	}}

	old := testrig.StartRedis(t)
	config := serve.DefaultConfig()
	config.Host, config.RedisPort = "127.0.0.2", old.Port
	successor, err := serve.Start(config)
	if err != nil {
		t.Skip("no second loopback address:", err)
	}
	defer successor.Close()

	r := start(t, paced(2, 1), "redis://cache.test:"+strconv.Itoa(old.Port), "cluster", "off")
	r.more(10)
	old.Kill()
	r.Until("the outage", blamed("connection refused"))
	if strays := successor.Count("redis"); strays != 0 {
		t.Errorf("%d commands came before the name had moved", strays)
	}
	host.Store(2)
	r.more(20)
	r.Until("all connections", func(target engine.TargetSnapshot) bool { return target.Actual.Connections == 2 })
	if r.End(); successor.Count("redis") < 18 {
		t.Errorf("the new address got %d commands", successor.Count("redis"))
	}
}
