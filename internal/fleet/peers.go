package fleet

import (
	"encoding/binary"
	"sync"

	"github.com/nats-io/nats.go"
)

// peers implements protocol.Peers. A message begins with the number of its agent.
type peers struct {
	conn    *nats.Conn
	subject string
	self    int

	mu           sync.Mutex
	subscription *nats.Subscription
}

func (p *peers) Broadcast(message []byte) {
	_ = p.conn.Publish(p.subject, append(binary.AppendUvarint(nil, uint64(p.self)), message...))
}

func (p *peers) Listen(receive func(agent int, message []byte)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscription, _ = p.conn.Subscribe(p.subject, func(msg *nats.Msg) {
		if agent, n := binary.Uvarint(msg.Data); n > 0 {
			receive(int(agent), msg.Data[n:])
		}
	})
}

func (p *peers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.subscription != nil {
		_ = p.subscription.Unsubscribe()
	}
}
