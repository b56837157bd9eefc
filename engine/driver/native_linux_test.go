package driver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A flood is the far end of a socket, and counts what is read of it.
type flood struct {
	t    *testing.T
	fd   int
	read *int
}

func (f flood) Received(data []byte) { *f.read += len(data) }
func (f flood) Skippable() int       { return 0 }
func (f flood) Drained()             {}
func (f flood) Broken(err error)     { f.t.Fatal(err) }

func (f flood) fill(data []byte) {
	for len(send(int32(f.fd), data)) == 0 {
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

// connect returns a started socket, and its far end, which never writes.
func connect(t *testing.T, kind Kind) (d Driver, socket Socket, far net.Conn) {
	listener, d := must(net.Listen("tcp", "127.0.0.1:0")), must(kind.New())
	defer listener.Close()
	socket = must(d.Detach(must(net.Dial("tcp", listener.Addr().String()))))
	far = must(listener.Accept())
	t.Cleanup(func() { socket.Close(); d.Close(); _ = far.Close() })
	if err := socket.Start(flood{t: t}); err != nil {
		t.Fatal(err)
	}
	return d, socket, far
}

func descriptor(socket Socket) int {
	if s, ok := socket.(*uringSocket); ok {
		return int(s.fd)
	}
	return int(socket.(*epollSocket).fd)
}

// deliver goes round as a shard does, until far has read want. Before each Wait it
// empties the socket, so a driver that has bytes left has no reason to sleep.
func deliver(t *testing.T, d Driver, socket Socket, far net.Conn, want []byte) {
	const patience = 10 * time.Second
	// The runtime's signal to yield would end such a sleep.
	yield := unix.Sigset_t{}
	yield.Val[0] = 1 << (unix.SIGURG - 1)
	fd := must(takeDescriptor(far))
	defer unix.Close(fd)
	got, buffer := make([]byte, 0, len(want)), make([]byte, 64<<10)
	for ; ; d.Dispatch() {
		d.Flush()
		for n, queued := 1, 1; len(got) < len(want) && (n > 0 || queued > 0); {
			queued = must(unix.IoctlGetInt(descriptor(socket), unix.SIOCOUTQ))
			n, _ = unix.Read(fd, buffer)
			got = append(got, buffer[:max(n, 0)]...)
		}
		if len(got) >= len(want) {
			break
		}
		began := time.Now()
		_ = unix.PthreadSigmask(unix.SIG_BLOCK, &yield, nil)
		err := d.Wait(2 * patience)
		_ = unix.PthreadSigmask(unix.SIG_UNBLOCK, &yield, nil)
		if err != nil || time.Since(began) > patience {
			t.Fatalf("slept with %d of %d bytes sent: %v", len(got), len(want), err)
		}
	}
	if !bytes.Equal(got, want) {
		t.Error("the far end read other bytes than were written")
	}
}

func TestIOUringFallsBackOnEpoll(t *testing.T) {
	kind, err := Named("io_uring")
	if err != nil {
		t.Skip(err)
	}
	if kind.Fallback == nil || kind.Fallback.Name != "epoll" {
		t.Errorf("the fallback is %+v", kind.Fallback)
	}
}

func TestALargeWriteBlocksBeforeASecondIsKept(t *testing.T) {
	for _, kind := range nativeKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			_, socket, _ := connect(t, kind)
			for piece := make([]byte, LargeWrite); socket.Write(piece); {
				continue
			}
			if socket.Backlog() > LargeWrite {
				t.Errorf("the socket keeps %d bytes", socket.Backlog())
			}
		})
	}
}

func TestWritesOfOneRoundNeedNoReplyToGoOut(t *testing.T) {
	for _, kind := range nativeKinds() {
		for _, sizes := range [][]int{{9, 40}, {9, 1 << 20, 9}, {8 << 20, 9}} {
			t.Run(fmt.Sprint(kind.Name, sizes), func(t *testing.T) {
				d, socket, far := connect(t, kind)
				var written []byte
				for i, size := range sizes {
					data := bytes.Repeat([]byte{byte(i)}, size)
					written = append(written, data...)
					socket.Write(data)
					clear(data)
				}
				deliver(t, d, socket, far, written)
			})
		}
	}
}

func TestSmallWriteToAFullSocketNeedsNoReplyToGoOut(t *testing.T) {
	for _, kind := range nativeKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			d, socket, far := connect(t, kind)
			fd := descriptor(socket)
			// A buffer cut to less than it holds stays full until the far end reads.
			filler, filled := make([]byte, 1<<20), 0
			for left := 0; left == 0; filled += len(filler) - left {
				left = len(send(int32(fd), filler))
			}
			if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 64<<10); err != nil {
				t.Fatal(err)
			}
			for left := 0; left == 0; filled += 1024 - left {
				left = len(send(int32(fd), filler[:1024]))
			}
			socket.Write([]byte("last"))
			deliver(t, d, socket, far, append(make([]byte, filled), "last"...))
		})
	}
}

func TestLargeWriteThatTheKernelTakesIsNotCopied(t *testing.T) {
	for _, kind := range nativeKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			_, socket, far := connect(t, kind)
			data, taken := make([]byte, sendMemory+1), true
			allocations := testing.AllocsPerRun(10, func() {
				if taken = taken && socket.Write(data); taken {
					must(io.ReadFull(far, data))
				}
			})
			if !taken {
				t.Skip("this machine's sockets hold too little")
			}
			if allocations > 0 {
				t.Errorf("%v allocations for a write", allocations)
			}
		})
	}
}

func TestRoundReadsAsManyWaitingRepliesAsItSends(t *testing.T) {
	const count = 100
	for _, kind := range nativeKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			listener, d := must(net.Listen("unix", "")), must(kind.New())
			defer listener.Close()
			defer d.Close()
			read, sockets, far := 0, make([]Socket, count), make([]net.Conn, count)
			for i := range sockets {
				sockets[i], far[i] = must(d.Detach(must(net.Dial("unix", listener.Addr().String())))), must(listener.Accept())
				defer sockets[i].Close()
				defer far[i].Close()
				if err := sockets[i].Start(flood{t: t, read: &read}); err != nil {
					t.Fatal(err)
				}
			}
			d.Flush()
			for i, socket := range sockets {
				must(far[i].Write([]byte{1}))
				socket.Write([]byte{1})
			}
			d.Flush()
			if err := d.Wait(0); err != nil {
				t.Fatal(err)
			}
			if d.Dispatch(); read != count {
				t.Errorf("read %d of %d replies", read, count)
			}
		})
	}
}

// refuse makes a system call fail on this thread, as a container's filter would.
func refuse(call uint32) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func TestUringIsNotSetUpWhereAnyOfItsCallsIsRefused(t *testing.T) {
	if nativeKinds()[0].Name != "io_uring" {
		t.Skip("this machine has no io_uring")
	}
	for _, call := range []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_REGISTER, unix.SYS_IO_URING_ENTER} {
		t.Run(fmt.Sprint(call), func(t *testing.T) {
			runtime.LockOSThread() // for good, so that the filter ends with this goroutine
			if err := refuse(call); err != nil {
				t.Skip("this machine takes no filter:", err)
			}
			if _, err := newUring(); !errors.Is(err, unix.EPERM) {
				t.Errorf("setting up gave %v", err)
			}
		})
	}
}
