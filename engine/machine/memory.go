package machine

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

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

// Cgroups returns the directories in which a controller, of either version, may limit a
// process: its own group's and those above it.
func Cgroups(root fs.FS, pid, controller string) (dirs []string) {
	groups, _ := fs.ReadFile(root, path.Join("proc", pid, "cgroup"))
	for line := range strings.Lines(string(groups)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		ok := controllers == "" || slices.Contains(strings.Split(controllers, ","), controller)
		for group = path.Join("/", group); ok; group, ok = path.Dir(group), group != "/" {
			dirs = append(dirs, path.Join("sys/fs/cgroup", controllers, group))
		}
	}
	return dirs
}

// CPUQuota returns the tightest CPU quota of some control groups, and which of them has it.
// That is empty if none has a quota.
func CPUQuota(root fs.FS, dirs []string) (cores float64, period time.Duration, tightest string) {
	for _, dir := range dirs {
		limit := Numbers(root, dir+"/cpu.max", dir+"/cpu.cfs_quota_us", dir+"/cpu.cfs_period_us")
		if len(limit) != 2 || limit[0] <= 0 || limit[1] <= 0 {
			continue
		}
		if share := float64(limit[0]) / float64(limit[1]); tightest == "" || share < cores {
			cores, period, tightest = share, time.Duration(limit[1])*time.Microsecond, dir
		}
	}
	return cores, period, tightest
}

// Numbers returns the whole numbers in some of the kernel's files. It skips other words.
func Numbers(root fs.FS, names ...string) (values []int64) {
	for _, name := range names {
		text, _ := fs.ReadFile(root, name)
		for word := range strings.FieldsSeq(string(text)) {
			if value, err := strconv.ParseInt(word, 10, 64); err == nil {
				values = append(values, value)
			}
		}
	}
	return values
}
