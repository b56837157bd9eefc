package fleet

import (
	"context"
	"encoding/binary"

	"github.com/nats-io/nats.go"
)

// peers implements protocol.Peers. A message begins with the number of its agent.
type peers struct {
	ctx     context.Context // ends the listening
	conn    *nats.Conn
	subject string
	self    int
}

func (p *peers) Broadcast(message []byte) {
	_ = p.conn.Publish(p.subject, append(binary.AppendUvarint(nil, uint64(p.self)), message...))
}

func (p *peers) Listen(receive func(agent int, message []byte)) {
	subscription, _ := p.conn.Subscribe(p.subject, func(msg *nats.Msg) {
		if agent, n := binary.Uvarint(msg.Data); n > 0 {
			receive(int(agent), msg.Data[n:])
		}
	})
	context.AfterFunc(p.ctx, func() { _ = subscription.Unsubscribe() }) // which a nil one allows
}
