package machine

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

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
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(line, ":")
		file, ok := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for group = path.Join("/", group); ok; group, ok = path.Dir(group), group != "/" {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controller, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				bytes = min(bytes, limit)
			}
		}
	}
	return bytes
}
