package machine

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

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
