package stats

// Connections describes the opening and closing of connections.
type Connections struct {
	Opened  int64
	Failed  int64 // attempts that did not open
	Dropped int64 // closed by the target, the network or a time-out

	Connect   Histogram // TCP
	TLS       Histogram
	Handshake Histogram // the whole way to ready, with name lookup, upgrade and login
}

// Add merges other into c.
func (c *Connections) Add(other Connections) {
	c.Opened += other.Opened
	c.Failed += other.Failed
	c.Dropped += other.Dropped
	c.Connect.Add(other.Connect)
	c.TLS.Add(other.TLS)
	c.Handshake.Add(other.Handshake)
}

// Reset empties c and keeps its memory.
func (c *Connections) Reset() {
	c.Opened, c.Failed, c.Dropped = 0, 0, 0
	c.Connect.Reset()
	c.TLS.Reset()
	c.Handshake.Reset()
}

// Clone returns a copy that shares nothing with c.
func (c Connections) Clone() Connections {
	var clone Connections
	clone.Add(c)
	return clone
}

// RepliesPerConn shows how evenly the open connections have been answered.
type RepliesPerConn struct {
	Connections int64
	Replies     int64 // over all of them
	Min, Max    int64 // on one of them
}

// Add merges other into s.
func (s *RepliesPerConn) Add(other RepliesPerConn) {
	if other.Connections == 0 {
		return
	}
	if s.Connections == 0 || other.Min < s.Min {
		s.Min = other.Min
	}
	s.Max = max(s.Max, other.Max)
	s.Connections += other.Connections
	s.Replies += other.Replies
}
