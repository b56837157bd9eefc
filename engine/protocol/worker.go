package protocol

import (
	"context"
	"math/rand/v2"
	"net"
	"time"
)

// A Request is one unit of load. It holds no pointer, so a backlog is cheap.
// A *Request is valid only during the call that provides it, and not after its
// outcome has been reported.
type Request struct {
	Stamp
	ID uint64 // finds it again while it is in flight; never 0, new on each hop
	// User is unique over all shards and agents, from 0. On a session it is settled only
	// when the request is sent, as the user of that connection.
	User int32

	// The rest is the protocol's to set.
	Handle   uint32 // of its item in the worker's [Slab]; 0 is none
	Key, Aux uint64 // what Draw chose: enough to write the same request again
	Endpoint uint16
	Status   uint16 // set before the outcome to get figures per status; 0 is none
	Hops     uint8  // times that it has been sent again, counted by Resend
}

// A Stamp holds what is needed to record an outcome: its times, period and operation. A fan-out
// message carries its own, so that any shard or agent can record a delivery.
type Stamp struct {
	Due, Sent time.Duration // on the run's clock
	Period    Period
	Op        uint16 // set by Draw
}

// A Period identifies the warm-up or step in which a request fell due. It is opaque to protocols.
type Period uint32

// A Worker is a workload's state on one shard. Only Dial runs off the shard.
type Worker interface {
	// Draw chooses the operation, key and so on of a request that has fallen due.
	Draw(*Request)
	// Dial opens a connection and takes it through login or upgrade. It runs on its own goroutine and must
	// give up when ctx ends. The link outlives ctx. Cause(err) is what the user sees.
	Dial(ctx context.Context, slot ConnSlot) (Link, error)
}

// A DirectDialer is a Worker whose plain TCP connections the shard can open itself, at
// half the cost of a goroutine and the net package.
type DirectDialer interface {
	// DialDirect runs on the shard and does not block. After errors.ErrUnsupported, Dial is called.
	// awaited says that a request is waiting for the link.
	DialDirect(slot ConnSlot, awaited bool) (Opening, error)
}

// An Opening is a link whose socket is still connecting.
type Opening struct {
	Link
	Descriptor int
	Handshake  Handshake // nil if the link is ready once it has connected
}

// A Handshake is one exchange that comes before a link's requests.
type Handshake interface {
	Request() []byte
	// Accept is given all that has come. It returns the length of the response, or 0 if that is incomplete.
	Accept(data []byte) (used int, err error)
}

// A Router is a Worker with several endpoints. Route sets Endpoint from what Draw
// chose. It is called after Draw, and again if that endpoint goes.
type Router interface {
	Route(*Request)
}

// A Finisher is a Worker that keeps per-request state, and must know when to free it.
type Finisher interface {
	// Ended is called once for each request that Draw was given, however it ends and
	// before its user's next. It may come from within Succeed or Fail, and must report nothing.
	Ended(r *Request, how End)
}

// A Streamer is a Worker whose replies may be streams.
type Streamer interface {
	// Silence returns how long a request has had no event, and the timer for that. ok is false if it is no stream. In a
	// closed loop that declares the timer [stats.Silence], it is called about once a second for each in flight.
	Silence(r *Request) (d time.Duration, timer int, ok bool)
}

// An End says how a request ended.
type End uint8

// The ways in which a request ends. All but Withdrawn are counted as due.
const (
	OK End = iota
	Failed
	TimedOut
	Unsent
	Cancelled
	Withdrawn // its user was retired, or the run ended, while it waited for a connection
)

// A DeliveryTracker is a Worker that tracks outstanding fan-out deliveries.
type DeliveryTracker interface {
	// Tick is called ten times a second.
	Tick()
	// Pending counts what the end of the run should wait for, beside requests. It is
	// first called when the shard will send no more.
	Pending() int
	// Finish is the shard's last call, when that wait is over.
	Finish()
}

// A ConnSlot is the place that a connection fills. A reconnection takes the same one.
type ConnSlot struct {
	Index    int // from 0, over all shards and agents; the highest is retired first
	Of       int // the number of connections wanted when it was dialled
	Endpoint int
}

// User returns the user who opens a session in this slot, and sends all that is sent on it.
func (s ConnSlot) User() int32 { return int32(s.Index) }

// A Link is a connection that is ready for requests.
type Link struct {
	// Socket is any byte stream. One that is a plain TCP or Unix socket, or a
	// *tlsio.Conn on one, takes the fast path.
	Socket net.Conn
	Early  []byte // read from Socket during Dial, and meant for Codec
	Codec  Codec
	// Caller takes the place of the three above when a library owns the socket.
	Caller Caller

	// Ordered marks replies that are matched by order: a time-out closes the link.
	Ordered bool
	// MaxInFlight, if not 0, is the most requests in flight that the target allows.
	MaxInFlight int
	// Limit, if not 0, is the number of requests after which the link is replaced.
	Limit int

	Connect, TLS time.Duration // how long those parts of Dial took, if known
}

// A Codec turns requests into bytes and bytes into outcomes, on its shard. It
// touches no socket, goroutine or clock. Embed [QuietCodec] for the last five.
type Codec interface {
	// Send appends a request to buf.
	Send(buf []byte, r *Request) []byte
	// Receive reports to the Shard what data completes, and returns how much it
	// used. The rest is offered again with the next bytes, so a large body should be
	// skipped as it comes. Receive may change data but not keep it. An error closes
	// the connection and is the cause for the requests in flight.
	Receive(c Conn, data []byte) (used int, err error)

	// Opened is the first call. c stays valid until Closed.
	Opened(c Conn)
	// Tick is called about once a second. An error closes the connection.
	Tick(c Conn) error
	// Expired tells that a request on a link that is not ordered has timed out, or is
	// held and no longer wanted.
	Expired(c Conn, r *Request)
	// Leave is called when a retired connection has no request in flight, and then
	// ten times a second until it returns true or the time-out passes. What it
	// writes is sent before the socket closes.
	Leave(c Conn) bool
	// Closed is the last call. err is nil when knee chose to close, and io.EOF when
	// the target did so cleanly. Requests in flight after it returns fail.
	Closed(c Conn, err error)
}

// A Skipper is a Codec that passes over large parts of replies, which then need not be copied.
type Skipper interface {
	// Skippable is how many of the next bytes Receive only counts. It may be given garbage in their place.
	Skippable() int64
}

// A Cleaner is a Codec with work that must follow its connection's close, such as telling the
// target by other means. CleanUp runs on a goroutine of its own, and the run's end waits for it.
type Cleaner interface {
	CleanUp()
}

// QuietCodec provides no-op defaults for all of Codec but Send and Receive.
type QuietCodec struct{}

// Opened does nothing.
func (QuietCodec) Opened(Conn) {}

// Tick does nothing.
func (QuietCodec) Tick(Conn) error { return nil }

// Expired does nothing.
func (QuietCodec) Expired(Conn, *Request) {}

// Leave agrees at once.
func (QuietCodec) Leave(Conn) bool { return true }

// Closed does nothing.
func (QuietCodec) Closed(Conn, error) {}

// A Caller makes requests through a library, each on a goroutine of its own.
type Caller interface {
	// Call returns when the reply is complete, or soon after ctx ends.
	Call(ctx context.Context, r Request) CallResult
	Close() error
}

// A CallResult is how a Call ended.
type CallResult struct {
	Cause  string // empty for a success
	Reply  string // what the target said in a failure, for its sample
	Status uint16
	// Counts are added to the first counters of the Description.
	Counts         [4]int64
	Sent, Received int64 // bytes, where known
	// Resend, if not nil, has the request queued again with this one's Key and Endpoint.
	Resend *Request
	// Again says that the link is closing and the target did not take the request.
	// The link is retired and the request queued again, with no error.
	Again bool
	// Broken marks a link that is of no more use. It is replaced after a backoff.
	Broken bool
}

// Conn is a connection as its codec sees it.
type Conn interface {
	// Oldest returns the request longest in flight, or nil.
	Oldest() *Request
	// Write sends bytes that are no request, such as a pong. It copies them.
	Write([]byte)
	// WriteShared is Write without the copy, for bytes that never change.
	WriteShared([]byte)
	// Backlog is the number of bytes written that the target has yet to take.
	Backlog() int
	// Retire takes the connection out of use without an error: it closes once its
	// requests have ended, and another takes its slot.
	Retire()
	// SetMaxInFlight changes Link.MaxInFlight.
	SetMaxInFlight(int)
	// CountReply credits the connection with a receipt that is recorded elsewhere.
	CountReply()
}

// Shard is the engine as a worker and its codecs see it. Only Post is safe off
// the shard. No outcome may be reported from within Codec.Send.
type Shard interface {
	// Index says which of this process's shards for the target this is.
	Index() (index, count int)
	// Now is the run's clock as last read: when the bytes at hand arrived.
	Now() time.Duration
	// Rand is seeded by the run's seed, the agent and the shard.
	Rand() *rand.Rand
	// Take returns the first of a request's n numbers, with the same n for a sequence each time.
	// A busy shard takes them in batches, but leaves none out in a run that ends by its request limit.
	Take(from *Sequence, n uint64) uint64
	// Post runs f on the shard, soon. It never blocks, and drops f after the run.
	Post(f func())

	// AppendShared is append for bytes that never change, and only for use in Codec.Send.
	// Large ones are sent from where they lie, so the result's length may not include them.
	AppendShared(buf, data []byte) []byte

	// Find returns the request in flight with this ID, or nil if it has ended.
	Find(id uint64) *Request
	// Succeed ends a request with a latency sample.
	Succeed(r *Request)
	// Fail ends a request with a cause, which should not vary between like failures.
	Fail(r *Request, cause string)
	// Resend queues a request for r.Endpoint again. It keeps its due and sent times.
	Resend(r *Request)
	// LoginAndResend is Resend after a new login, for a request of a journey. If the login
	// fails, so does the request, with this cause.
	LoginAndResend(r *Request, cause string)
	// Count adds to a counter, unless r fell due during warm-up. r may be nil.
	Count(r *Request, counter int, n int64)
	// Time records a sample in a timer, before r's outcome is reported.
	Time(r *Request, timer int, d time.Duration)
	// RecordError counts an error that belongs to no request.
	RecordError(cause string)

	// Extend starts a request's time-out again, because a part of a streamed reply has come.
	Extend(r *Request)
	// MarkEndless marks a reply as a stream that may never end. The engine closes it when its user is retired or
	// the run ends, and counts it as ok without a latency. That stops once any held reply of the same
	// operation has ended by itself.
	MarkEndless(r *Request)
	// TimeNow is Time, but records in the current step and not in the one in which r fell due.
	TimeNow(r *Request, timer int, d time.Duration)
	// CountEventless adds n to the count of streams, ended or held, that have had no event.
	CountEventless(r *Request, n int64)
	// Measuring reports whether what arrives now is part of the achieved throughput.
	Measuring() bool
	// Paused reports whether the clock has yet to start, stands still or has stopped.
	Paused() bool

	// SucceedUntimed ends a fan-out send as ok, without a latency sample.
	SucceedUntimed(r *Request)
	// Expect records the deliveries that a send should make. A negative n takes them
	// back, for a send that was refused.
	Expect(s Stamp, n int)
	// Deliver records one expected receipt, now, with a latency sample.
	Deliver(s Stamp)
	// Lose records expected deliveries that did not come in time.
	Lose(s Stamp, n int)
	// Duplicate records a second receipt of one delivery.
	Duplicate(s Stamp)
}
