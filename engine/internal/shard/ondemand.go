package shard

// This file is for workloads that make a connection for each request. Such a connection is dialled
// only when its request is due, as a client without keep-alive would. One that was opened ahead
// would hide its cost from the latency, and would hold up a server that takes one at a time.

func (s *Shard) dialsOnDemand() bool {
	return s.config.Description.ConnectionPerRequest && s.connLogin() == nil
}

// pacesDials reports whether a schedule or think time already spaces the dials. A backoff would then
// only hide failed dials, and add to the latency of later requests.
func (s *Shard) pacesDials() bool { return s.spec.Pacing.Scheduled() || s.spec.ThinkMax > 0 }

// standBy makes the slot count as open and take one request, without a socket.
func (c *conn) standBy() {
	c.pool.shard.standingBy++
	c.markOpen()
	c.SetMaxInFlight(1)
	c.firstTried()
}

// dialForRequest queues the dial of a standby connection that has just been given a request.
func (c *conn) dialForRequest() {
	s := c.pool.shard
	c.state = queued
	c.pool.open--
	s.open--
	s.standingBy--
	s.takeFiles(-1)
	*s.dialer.queue.push() = c
}

// sendAwaited sends the request for which the connection was dialled.
func (c *conn) sendAwaited() {
	s := c.pool.shard
	if c.flushControl(); c.state != open || c.first == nil {
		return
	}
	c.first.Sent = s.now
	out := c.codec.Send(s.out[:0], &c.first.Request)
	c.retire()
	c.writeRequests(out)
}
