package serve

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

// stream serves Counter(count, delay in ms), the streaming method of Microsoft's tutorial.
// A count of 0 never ends.
func (h *hub) stream(c *hubClient, m hubMessage) {
	if signatureOf(m) != "counter(number, number)" {
		c.send(hubMessage{Type: hubCompletion, ID: m.ID, Error: fmt.Sprintf("There is no streaming method %.120s.", signatureOf(m))})
		return
	}
	h.count.Add(1)
	count, _ := strconv.Atoi(fmt.Sprint(m.Arguments[0]))
	delay, _ := strconv.Atoi(fmt.Sprint(m.Arguments[1]))
	ctx, cancel := context.WithCancel(c.ctx)
	c.streams.Store(m.ID, cancel)
	go func() {
		defer cancel()
		defer c.streams.Delete(m.ID)
		for i := 0; (i < count || count == 0) && sleep(ctx, time.Duration(max(delay, 1))*time.Millisecond); i++ {
			c.send(hubMessage{Type: hubStreamItem, ID: m.ID, Item: i})
		}
		c.send(hubMessage{Type: hubCompletion, ID: m.ID})
	}()
}

func (c *hubClient) cancelStream(id string) {
	if cancel, ok := c.streams.Load(id); ok {
		cancel.(context.CancelFunc)()
	}
}
