package machine

import (
	"cmp"
	"io/fs"
	"os"

	"github.com/shirou/gopsutil/v4/mem"
)

// ConnectionBytes is about what a plain socket costs, the kernel's share included.
const ConnectionBytes = 8 << 10

// FreeMemory returns what the system has available, within the limit of the process's
// control group. It is 0 where the system does not tell.
func FreeMemory() int64 {
	system, err := mem.VirtualMemory()
	if err != nil {
		return 0
	}
	return withinCgroup(os.DirFS("/"), int64(system.Available))
}

// withinCgroup lowers bytes to the limits of the process's group and of those above it.
func withinCgroup(root fs.FS, bytes int64) int64 {
	return min(bytes, cmp.Or(MemoryLimit(root, "self"), bytes))
}

// MemoryLimit returns the lowest limit that its control groups put on a process, or 0.
func MemoryLimit(root fs.FS, pid string) (lowest int64) {
	const none = 1 << 60 // version 1 writes a huge number
	for _, dir := range Cgroups(root, pid, "memory") {
		for _, limit := range Numbers(root, dir+"/memory.max", dir+"/memory.limit_in_bytes") {
			if limit < none {
				lowest = min(limit, cmp.Or(lowest, limit))
			}
		}
	}
	return lowest
}
