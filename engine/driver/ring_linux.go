package driver

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The part of the io_uring interface, from <linux/io_uring.h>, that the driver uses.
const (
	setupCQSize       = 1 << 3
	setupSubmitAll    = 1 << 7
	setupSingleIssuer = 1 << 12
	setupDeferTaskrun = 1 << 13
	setupNoSQArray    = 1 << 16
	offsetSQEs        = 0x10000000

	enterGetEvents  = 1 << 0
	enterExtArg     = 1 << 3
	enterNoIOWait   = 1 << 7
	featureNoIOWait = 1 << 17 // since Linux 6.15

	registerBufferRing    = 22
	bufferRingIncremental = 2 // since Linux 6.12

	opPollAdd = 6
	opCancel  = 14
	opClose   = 19
	opSend    = 26
	opRecv    = 27

	sqeBufferSelect = 1 << 5
	sqeSkipSuccess  = 1 << 6
	pollMultishot   = 1 << 0
	recvMultishot   = 1 << 1

	cqeBuffer      = 1 << 0
	cqeMore        = 1 << 1
	cqeBufferMore  = 1 << 4
	cqeBufferShift = 16
)

type ringParams struct {
	sqEntries, cqEntries, flags uint32
	_                           [2]uint32
	features                    uint32
	_                           [4]uint32
	sqHead, sqTail              uint32
	_                           [8]uint32
	cqHead, cqTail              uint32
	_                           [3]uint32
	cqes                        uint32
	_                           [4]uint32
}

type submission struct {
	opcode, flags uint8
	priority      uint16
	fd            int32
	offset, addr  uint64
	len, opFlags  uint32
	userData      uint64
	_             [3]uint64 // the first field is the buffer group, and ours is 0
}

type completion struct {
	userData uint64
	result   int32
	flags    uint32
}

type providedBuffer struct {
	addr uint64
	len  uint32
	id   uint16
	tail uint16 // of the whole ring, in the first entry only
}

const (
	submissionEntries = 256
	completionEntries = 8192
	// Receives fill the buffers in turn, each taking only what it needs. Together
	// they are small enough to stay in the processor's cache.
	receiveBuffers    = 8
	receiveBufferSize = 64 << 10
)

// A ring is an io_uring instance, for the one thread that opened it.
type ring struct {
	fd        int
	mappings  [][]byte
	waitFlags uintptr

	submissions    []submission
	completions    []completion
	sqHead, sqTail *atomic.Uint32
	cqHead, cqTail *atomic.Uint32
	queued         uint32 // the tail, before the kernel is told

	provided []providedBuffer
	memory   []byte
	filled   [receiveBuffers]int

	// The kernel finds these by address, so they must not be on a stack, which moves.
	waitArg  [3]uint64
	waitTime unix.Timespec
}

func openRing() (*ring, error) {
	p := ringParams{
		cqEntries: completionEntries,
		flags:     setupCQSize | setupSubmitAll | setupSingleIssuer | setupDeferTaskrun | setupNoSQArray,
	}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, submissionEntries, uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return nil, errno
	}
	r := &ring{fd: int(fd), waitFlags: enterGetEvents | enterExtArg}
	if p.features&featureNoIOWait != 0 {
		r.waitFlags |= enterNoIOWait // or an idle shard would count as iowait
	}
	err := r.mapQueues(&p)
	if err == nil {
		err = r.provideBuffers()
	}
	if err == nil {
		err = r.wait(0, 0) // seccomp may allow io_uring_setup and deny io_uring_enter
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *ring) mmap(fd int, offset int64, size, flags int) ([]byte, error) {
	memory, err := unix.Mmap(fd, offset, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err == nil {
		r.mappings = append(r.mappings, memory)
	}
	return memory, err
}

func (r *ring) mapQueues(p *ringParams) error {
	queues, err := r.mmap(r.fd, 0, int(p.cqes+p.cqEntries*uint32(unsafe.Sizeof(completion{}))), unix.MAP_SHARED)
	if err != nil {
		return err
	}
	entries, err := r.mmap(r.fd, offsetSQEs, int(p.sqEntries*uint32(unsafe.Sizeof(submission{}))), unix.MAP_SHARED)
	if err != nil {
		return err
	}
	counter := func(offset uint32) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&queues[offset])) }
	r.sqHead, r.sqTail, r.cqHead, r.cqTail = counter(p.sqHead), counter(p.sqTail), counter(p.cqHead), counter(p.cqTail)
	r.submissions = unsafe.Slice((*submission)(unsafe.Pointer(&entries[0])), p.sqEntries)
	r.completions = unsafe.Slice((*completion)(unsafe.Pointer(&queues[p.cqes])), p.cqEntries)
	return nil
}

func (r *ring) provideBuffers() error {
	page := unix.Getpagesize()
	memory, err := r.mmap(-1, 0, page+receiveBuffers*receiveBufferSize, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	r.provided, r.memory = unsafe.Slice((*providedBuffer)(unsafe.Pointer(&memory[0])), receiveBuffers), memory[page:]
	registration := struct {
		addr         uint64
		entries      uint32
		group, flags uint16
		_            [3]uint64
	}{addr: addressOf(memory), entries: receiveBuffers, flags: bufferRingIncremental}
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(r.fd), registerBufferRing,
		uintptr(unsafe.Pointer(&registration)), 1, 0, 0); errno != 0 {
		return errno
	}
	for id := range uint16(receiveBuffers) {
		r.provide(id)
	}
	return nil
}

func addressOf(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) }

// provide returns a buffer to the kernel. No barrier is needed: receives run only in io_uring_enter.
func (r *ring) provide(id uint16) {
	entry := &r.provided[r.provided[0].tail%receiveBuffers]
	entry.addr, entry.len, entry.id = addressOf(r.memory[int(id)*receiveBufferSize:]), receiveBufferSize, id
	r.filled[id] = 0
	r.provided[0].tail++
}

// received returns a completion's bytes. They stay valid until the next wait.
func (r *ring) received(c completion) []byte {
	if c.flags&cqeBuffer == 0 || c.result <= 0 {
		return nil
	}
	id := uint16(c.flags >> cqeBufferShift)
	start := int(id)*receiveBufferSize + r.filled[id]
	r.filled[id] += int(c.result)
	return r.memory[start : start+int(c.result) : start+int(c.result)]
}

// release recycles a completion's buffer, once the kernel has finished filling it.
func (r *ring) release(c completion) {
	if c.flags&(cqeBuffer|cqeBufferMore) == cqeBuffer {
		r.provide(uint16(c.flags >> cqeBufferShift))
	}
}

func (r *ring) unsubmitted() uint32 { return r.queued - r.sqHead.Load() }

func (r *ring) queue(s submission) {
	for r.unsubmitted() == submissionEntries {
		r.submit()
	}
	r.submissions[r.queued%submissionEntries] = s
	r.queued++
}

func (r *ring) submit() {
	r.sqTail.Store(r.queued)
	_, _, _ = unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(r.unsubmitted()), 0, 0, 0, 0)
}

// wait submits what is queued, and sleeps until wanted completions are ready.
func (r *ring) wait(wanted int, timeout time.Duration) error {
	r.sqTail.Store(r.queued)
	r.waitTime = unix.NsecToTimespec(int64(timeout))
	r.waitArg[2] = uint64(uintptr(unsafe.Pointer(&r.waitTime)))
	if timeout <= 0 {
		wanted = 0
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(r.unsubmitted()), uintptr(wanted),
		r.waitFlags, uintptr(unsafe.Pointer(&r.waitArg)), unsafe.Sizeof(r.waitArg))
	switch errno {
	case 0, unix.ETIME, unix.EINTR, unix.EAGAIN, unix.EBUSY:
		return nil
	}
	return errno
}

func (r *ring) completed() int { return int(r.cqTail.Load() - r.cqHead.Load()) }

// peek returns the i-th ready completion without consuming it.
func (r *ring) peek(i int) completion {
	return r.completions[(r.cqHead.Load()+uint32(i))%completionEntries]
}

func (r *ring) next() (c completion, ok bool) {
	head := r.cqHead.Load()
	if head == r.cqTail.Load() {
		return c, false
	}
	c = r.completions[head%completionEntries]
	r.cqHead.Store(head + 1)
	return c, true
}

func (r *ring) close() {
	_ = unix.Close(r.fd)
	for _, memory := range r.mappings {
		_ = unix.Munmap(memory)
	}
}
