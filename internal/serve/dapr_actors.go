package serve

import (
	"context"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// actorErrorHeader marks an exception in a .NET actor, which arrives as a 200.
	actorErrorHeader = "X-DaprErrorResponseHeader"
	actorIdle        = 10 * time.Second
)

type actors struct {
	activations *atomic.Int64

	mu     sync.Mutex
	active map[string]*actor
}

type actor struct {
	turn sync.Mutex // calls to one actor run one at a time
	used time.Time
}

// get activates the actor if need be.
func (a *actors) get(id string) *actor {
	a.mu.Lock()
	defer a.mu.Unlock()
	found := a.active[id]
	if found == nil {
		found = new(actor)
		a.active[id] = found
		a.activations.Add(1)
	}
	found.used = time.Now()
	return found
}

func (a *actors) sweep(ctx context.Context) {
	for sleep(ctx, actorIdle) {
		a.mu.Lock()
		maps.DeleteFunc(a.active, func(_ string, one *actor) bool { return time.Since(one.used) > actorIdle })
		a.mu.Unlock()
	}
}

// invokeActor returns the actor's result, and whether that is an exception.
func (d *sidecar) invokeActor(ctx context.Context, kind, id, method string, argument []byte) (result []byte, threw bool, _ *daprError) {
	if kind != daprActorType {
		return nil, false, &daprError{http.StatusNotFound, "ERR_ACTOR_NO_ADDRESS", "no host is known for this actor type"}
	}
	actor := d.actors.get(id)
	actor.turn.Lock()
	defer actor.turn.Unlock()
	request := d.appRequest(http.MethodPut, "/actors/"+kind+"/"+id+"/method/"+method, argument)
	response, err := d.client.RoundTrip(request.WithContext(ctx))
	if err == nil {
		defer response.Body.Close()
		result, err = io.ReadAll(response.Body)
	}
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, false, &daprError{http.StatusInternalServerError, "ERR_ACTOR_INVOKE_METHOD", "the actor did not answer with 200"}
	}
	return result, response.Header.Get(actorErrorHeader) != "", nil
}

func (d *sidecar) invokeActorHTTP(w http.ResponseWriter, r *http.Request) {
	argument, ok := readBody(w, r, daprMaxBody)
	if !ok {
		return
	}
	result, threw, err := d.invokeActor(r.Context(), r.PathValue("type"), r.PathValue("id"), r.PathValue("method"), argument)
	if err != nil {
		err.write(w)
		return
	}
	if threw {
		w.Header().Set(actorErrorHeader, "true")
	}
	_, _ = w.Write(result)
}
