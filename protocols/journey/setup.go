package journey

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/template"
)

const (
	// askEvery is how often an agent asks for the result of the setup, since a message may be lost.
	askEvery = 100 * time.Millisecond
	// setupTimeout is how long an agent waits without hearing from the first agent.
	setupTimeout = 30 * time.Second
)

// The first byte of a message between agents.
const (
	forWorkload byte = iota
	askForSetup
	setupUnderWay
	setupDone
)

type setupResult struct {
	Values  []template.Value
	Failure string
}

// Setup runs the setup as user 0, and gives all users its variables. In a fleet only the first agent
// runs it. The workload must use the returned Run, which shares the peer channel.
func (p *Program) Setup(ctx context.Context, run protocol.Run, random *rand.Rand, send Send) (protocol.Run, error) {
	if len(p.setup.code) == 0 {
		return run, nil
	}
	run.Progress("setup", 0, 1)
	peers := &sharedPeers{Peers: run.Peers(), heard: make(chan []byte, 16)}
	agent, _ := run.Agent()
	if peers.Peers != nil {
		peers.first = agent == 0
		peers.Peers.Listen(peers.receive)
		run = runWithPeers{run, peers}
	}
	if agent > 0 {
		return run, peers.await(ctx, p.variables)
	}
	_, err := p.run(ctx, p.setup, 0, random, send)
	p.variables.Share(0)
	result := setupResult{Values: p.variables.Shared()}
	if err != nil {
		result.Failure = "setup failed on the first agent"
	}
	message := bytes.NewBuffer([]byte{setupDone})
	_ = gob.NewEncoder(message).Encode(result) // texts always encode
	peers.answer.Store(new(message.Bytes()))
	return run, err
}

type runWithPeers struct {
	protocol.Run
	peers *sharedPeers
}

func (r runWithPeers) Peers() protocol.Peers { return r.peers }

// sharedPeers multiplexes the setup's messages and the workload's on one protocol.Peers.
type sharedPeers struct {
	protocol.Peers
	first    bool
	answer   atomic.Pointer[[]byte]
	heard    chan []byte
	listener atomic.Pointer[func(int, []byte)]
}

func (s *sharedPeers) Broadcast(message []byte) {
	s.Peers.Broadcast(append([]byte{forWorkload}, message...))
}

func (s *sharedPeers) Listen(listener func(agent int, message []byte)) { s.listener.Store(&listener) }

func (s *sharedPeers) receive(agent int, message []byte) {
	switch answer, listener := s.answer.Load(), s.listener.Load(); {
	case len(message) == 0:
	case message[0] == forWorkload:
		if listener != nil {
			(*listener)(agent, message[1:])
		}
	case message[0] != askForSetup:
		select {
		case s.heard <- bytes.Clone(message):
		default:
		}
	case s.first && answer != nil:
		s.Peers.Broadcast(*answer)
	case s.first:
		s.Peers.Broadcast([]byte{setupUnderWay})
	}
}

func (s *sharedPeers) await(ctx context.Context, variables *template.Variables) error {
	ask := time.NewTicker(askEvery)
	defer ask.Stop()
	for lastHeard := time.Now(); time.Since(lastHeard) < setupTimeout; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ask.C:
			s.Peers.Broadcast([]byte{askForSetup})
		case message := <-s.heard:
			var result setupResult
			if lastHeard = time.Now(); message[0] != setupDone || gob.NewDecoder(bytes.NewReader(message[1:])).Decode(&result) != nil {
				continue
			}
			if copy(variables.Shared(), result.Values); result.Failure != "" {
				return errors.New(result.Failure)
			}
			return nil
		}
	}
	return errors.New("the first agent, which runs the setup, does not answer")
}
