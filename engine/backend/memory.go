package backend

import (
	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/protocol"
)

// pendingBytes is about what a user's request costs until it is queued.
const pendingBytes = 20

// userBytes is about what the cookies and variables of a user take.
const userBytes = 1 << 10

// MemoryFor estimates the least memory that a load takes on one endpoint of a workload.
func MemoryFor(d protocol.Description, users, connections, pipeline int) int64 {
	need := int64(connections) * int64(max(d.Sockets, 1)) * machine.ConnectionBytes
	if !d.ListenOnly {
		need += int64(min(users, connections))*int64(d.RequestBytes) + int64(users)*int64(max(pipeline, 1))*pendingBytes
	}
	if d.Journeys != nil || d.Login != nil {
		need += int64(users) * userBytes
	}
	return need
}
