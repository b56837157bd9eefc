package watch

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/stats"
)

// A sample reads up to socketsAsked connections, and probes up to filesTried descriptors to find them.
const socketsAsked, filesTried = 32, 256

// ownSockets reads TCP_INFO from some of this process's connections. It finds them by probing random
// descriptors, so the drivers need no bookkeeping.
type ownSockets struct {
	port   int
	known  map[int]*unix.TCPInfo // by file, as last seen
	asked  time.Time
	source map[int]int // each one's local port, to detect a reused descriptor
}

// OwnConnections is a source of what TCP knows of the load's connections to a port.
func OwnConnections(port int) Source {
	s := &ownSockets{port: port, known: map[int]*unix.TCPInfo{}, source: map[int]int{}}
	return Source{text: "tcp:", name: "knee", sample: s.sample}
}

func portOf(address unix.Sockaddr, _ error) int {
	switch address := address.(type) {
	case *unix.SockaddrInet4:
		return address.Port
	case *unix.SockaddrInet6:
		return address.Port
	}
	return 0
}

func (s *ownSockets) sample(context.Context) ([]stats.Reading, error) {
	span := time.Since(s.asked)
	s.asked = time.Now()
	var trips, leastTrips []float64
	var sent, resent, received, disordered uint32
	for fd, before := range s.known {
		now, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || portOf(unix.Getsockname(fd)) != s.source[fd] || now.Segs_in == before.Segs_in {
			delete(s.known, fd) // closed, or idle and so out of date
			delete(s.source, fd)
			continue
		}
		trips, leastTrips = append(trips, float64(now.Rtt)/1e6), append(leastTrips, float64(now.Min_rtt)/1e6)
		sent, resent = sent+now.Data_segs_out-before.Data_segs_out, resent+now.Total_retrans-before.Total_retrans
		received, disordered = received+now.Data_segs_in-before.Data_segs_in, disordered+now.Rcv_ooopack-before.Rcv_ooopack
		if s.known[fd] = now; len(s.known) > socketsAsked*3/4 { // to make room for newer ones
			delete(s.known, fd)
			delete(s.source, fd)
		}
	}
	s.find()
	if len(trips) == 0 {
		return nil, nil
	}
	slices.Sort(trips)
	slices.Sort(leastTrips)
	return []stats.Reading{
		{Name: stats.RoundTrip, Unit: stats.Seconds, Value: trips[len(trips)/2], Role: stats.Hidden},
		{Name: stats.LeastTrip, Unit: stats.Seconds, Value: leastTrips[len(trips)*9/10], Role: stats.Hidden},
		{Name: stats.Retransmits, Unit: stats.Share, Value: float64(resent) / float64(max(sent, resent, 1)), Role: stats.Hidden, Span: span},
		{Name: stats.OutOfOrder, Unit: stats.Share, Value: float64(disordered) / float64(max(received, 1)), Role: stats.Hidden, Span: span},
	}, nil
}

func (s *ownSockets) find() {
	files := machine.ReadUsage().Files + filesTried/2 // closed ones leave holes
	for tried := 0; tried < filesTried && len(s.known) < socketsAsked; tried++ {
		fd := rand.IntN(files)
		if s.known[fd] != nil || portOf(unix.Getpeername(fd)) != s.port {
			continue
		}
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			s.known[fd], s.source[fd] = info, portOf(unix.Getsockname(fd))
		}
	}
}
