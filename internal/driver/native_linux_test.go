package driver

import (
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A flood is the far end of a socket, and counts what is read of it.
type flood struct {
	t    *testing.T
	fd   int
	read *int
}

func (f flood) Received(data []byte) { *f.read += len(data) }
func (f flood) Drained()             {}
func (f flood) Broken(err error)     { f.t.Fatal(err) }

func (f flood) fill(data []byte) {
	for len(send(f.fd, data)) == 0 {
		continue
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSocketsThatNeverRunDryTakeTurns(t *testing.T) {
	const sockets, enough = 4, 32 << 20
	data := make([]byte, 256<<10)
	for _, kind := range nativeKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			listener, d := must(net.Listen("tcp", "127.0.0.1:0")), must(kind.New())
			defer listener.Close()
			defer d.Close()
			read, floods := make([]int, sockets), make([]flood, sockets)
			for i := range floods {
				socket := must(d.Detach(must(net.Dial("tcp", listener.Addr().String()))))
				defer socket.Close()
				floods[i] = flood{t, must(takeDescriptor(must(listener.Accept()))), &read[i]}
				defer unix.Close(floods[i].fd)
				if err := socket.Start(floods[i]); err != nil {
					t.Fatal(err)
				}
			}
			for slices.Max(read) < enough {
				for _, f := range floods {
					f.fill(data)
				}
				d.Flush()
				if err := d.Wait(time.Minute); err != nil {
					t.Fatal(err)
				}
				d.Dispatch()
			}
			if slices.Min(read) < enough/4 {
				t.Errorf("bytes read of each socket: %v", read)
			}
		})
	}
}
