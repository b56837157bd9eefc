package driver

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// goRound goes round as a shard does, until done.
func goRound(t *testing.T, d Driver, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); d.Dispatch() {
		d.Flush()
		if err := d.Wait(lowWaterLife); err != nil || time.Now().After(deadline) {
			t.Fatal("waited in vain:", err)
		}
	}
}

func onNativeDrivers(t *testing.T, test func(*testing.T, Kind)) {
	for _, kind := range nativeKinds() {
		t.Run(kind.Name, func(t *testing.T) { test(t, kind) })
	}
}

// events notes what a socket has reported.
type events struct {
	drained int
	err     error
	socket  Socket
}

func (*events) Received([]byte)    {}
func (*events) Skippable() int     { return 0 }
func (e *events) Drained()         { e.drained++ }
func (e *events) Broken(err error) { e.err = err; e.socket.Close() }

// beginConnect holds the last packet of the handshake back, as package dial does.
func beginConnect(t *testing.T, d Driver, port int) (*events, int) {
	fd, e := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)), new(events)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1)
	if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}); !errors.Is(err, unix.EINPROGRESS) {
		t.Fatal(err)
	}
	e.socket = must(d.(Connector).Connecting(fd, e))
	return e, fd
}

func TestConnectingEndsInDrainedAndAcknowledgesPromptly(t *testing.T) {
	onNativeDrivers(t, func(t *testing.T, kind Kind) {
		listener, d := must(net.Listen("tcp", "127.0.0.1:0")), must(kind.New())
		defer listener.Close()
		defer d.Close()
		e, fd := beginConnect(t, d, listener.Addr().(*net.TCPAddr).Port)
		defer e.socket.Close()
		goRound(t, d, func() bool { return e.drained > 0 })
		e.socket.Write([]byte("hello"))
		far, got := must(listener.Accept()), make([]byte, 5)
		defer far.Close()
		must(io.ReadFull(far, got))
		if prompt := must(unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK)); string(got) != "hello" || prompt != 1 {
			t.Errorf("the far end read %q, and TCP_QUICKACK is %d", got, prompt)
		}
	})
}

func TestARefusedConnectionIsBrokenAndNeverDrained(t *testing.T) {
	onNativeDrivers(t, func(t *testing.T, kind Kind) {
		deaf, d := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)), must(kind.New())
		defer unix.Close(deaf)
		defer d.Close()
		_ = unix.Bind(deaf, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
		e, _ := beginConnect(t, d, must(unix.Getsockname(deaf)).(*unix.SockaddrInet4).Port)
		goRound(t, d, func() bool { return e.err != nil })
		if !errors.Is(e.err, unix.ECONNREFUSED) || e.drained > 0 {
			t.Errorf("%v, after %d times drained", e.err, e.drained)
		}
	})
}

func TestTheFileTableGrowsAheadOfNeed(t *testing.T) {
	nativeKinds()
	size := regexp.MustCompile(`FDSize:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	if must(strconv.ParseUint(string(size), 10, 64)) < min(firstFileTable, limit.Cur) {
		t.Errorf("it has room for %s descriptors", size)
	}
}

// messages reads messages that begin with their length, and looks only at that.
type messages struct {
	events
	header  []byte
	left    int
	lengths []int
	skipped int // bytes of bodies that were not what was sent
}

func (m *messages) Skippable() int { return m.left }

func (m *messages) Received(data []byte) {
	defer clear(data)
	for len(data) > 0 {
		n := min(m.left, len(data))
		m.left, m.skipped = m.left-n, m.skipped+n-bytes.Count(data[:n], []byte{'x'})
		if data = data[n:]; len(data) > 0 {
			m.header, data = append(m.header, data[0]), data[1:]
		}
		if len(m.header) == 4 {
			m.left, m.header = int(binary.BigEndian.Uint32(m.header)), nil
			m.lengths = append(m.lengths, m.left)
		}
	}
}

func TestSkippingLosesNoByteThatIsLookedAt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var lengths []int
	var stream []byte
	for range 12 { // runs of large and of small messages, so that reading changes both ways
		for _, most := range []int{3 * minSkip, 2 * skipBuffer, 3000} {
			for sum := 0; sum < 3*maxHeads*headSize; sum += lengths[len(lengths)-1] {
				n := random.IntN(most)
				lengths, stream = append(lengths, n), append(binary.BigEndian.AppendUint32(stream, uint32(n)), bytes.Repeat([]byte{'x'}, n)...)
			}
		}
	}
	for _, network := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", ""}} {
		onNativeDrivers(t, func(t *testing.T, kind Kind) {
			listener, d, m := must(net.Listen(network[0], network[1])), must(kind.New()), new(messages)
			defer listener.Close()
			defer d.Close()
			m.socket = must(d.Detach(must(net.Dial(network[0], listener.Addr().String()))))
			far := must(listener.Accept())
			go func() { _, _ = far.Write(stream); _ = far.Close() }()
			_ = m.socket.Start(m)
			goRound(t, d, func() bool { return m.err != nil })
			if !errors.Is(m.err, io.EOF) || m.left != 0 || !slices.Equal(m.lengths, lengths) {
				t.Errorf("read %d of %d messages, with %d bytes left: %v", len(m.lengths), len(lengths), m.left, m.err)
			}
			if network[0] == "tcp" && m.skipped < len(stream)/2 {
				t.Errorf("only %d of %d bytes were skipped", m.skipped, len(stream))
			}
		})
	}
}

func TestEpollReadsEveryReplyToAFullRoundAtOnce(t *testing.T) {
	const writesInARound = 256
	listener, d := must(net.Listen("unix", "")), must(newEpoll())
	defer listener.Close()
	defer d.Close()
	read := 0
	for range writesInARound + 1 {
		socket, far := must(d.Detach(must(net.Dial("unix", listener.Addr().String())))), must(listener.Accept())
		defer socket.Close()
		defer far.Close()
		_ = socket.Start(flood{t: t, read: &read})
		must(far.Write([]byte{1}))
	}
	_ = d.Wait(0)
	if d.Dispatch(); read <= writesInARound {
		t.Errorf("read %d replies", read)
	}
}

func TestCloseSendsNothingBehindASendThatWasCutShort(t *testing.T) {
	onNativeDrivers(t, func(t *testing.T, kind Kind) {
		listener, d := must(net.Listen("unix", "")), must(kind.New())
		defer listener.Close()
		socket, far := must(d.Detach(must(net.Dial("unix", listener.Addr().String())))), must(listener.Accept())
		defer far.Close()
		_ = socket.Start(flood{t: t})
		first := bytes.Repeat([]byte{'a'}, LargeWrite-1)
		_ = unix.SetsockoptInt(descriptor(socket), unix.SOL_SOCKET, unix.SO_SNDBUF, 8<<10)
		socket.Write(first)
		socket.Write([]byte("behind"))
		d.Flush()
		_ = unix.SetsockoptInt(descriptor(socket), unix.SOL_SOCKET, unix.SO_SNDBUF, 1<<20) // room for what must not go
		socket.Close()
		d.Close()
		if got := must(io.ReadAll(far)); len(got) == len(first) || !bytes.HasPrefix(first, got) {
			t.Errorf("the far end read %d bytes that end in %q", len(got), got[max(len(got)-8, 0):])
		}
	})
}

func TestARingsSleepIsNotCountedAsWaitingForADisk(t *testing.T) {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	if nativeKinds()[0].Name != "io_uring" || major*100+minor < 615 {
		t.Skip("this kernel cannot be told")
	}
	d := must(newUring())
	defer d.Close()
	if err := d.Wait(time.Millisecond); err != nil || d.(*uring).waitFlags&enterNoIOWait == 0 {
		t.Errorf("the flags are %b: %v", d.(*uring).waitFlags, err)
	}
}

func TestBytesOfASlowBodyAreCountedBeforeItEnds(t *testing.T) {
	onNativeDrivers(t, func(t *testing.T, kind Kind) {
		listener, d, m := must(net.Listen("tcp", "127.0.0.1:0")), must(kind.New()), new(messages)
		defer listener.Close()
		defer d.Close()
		m.socket = must(d.Detach(must(net.Dial("tcp", listener.Addr().String()))))
		defer m.socket.Close()
		far, left := must(listener.Accept()), skipBuffer
		defer far.Close()
		_ = m.socket.Start(m)
		must(far.Write(binary.BigEndian.AppendUint32(nil, skipBuffer)))
		for range 4 {
			must(far.Write(make([]byte, 2*headSize)))
			left -= 2 * headSize
			goRound(t, d, func() bool { return m.left == left })
		}
	})
}
