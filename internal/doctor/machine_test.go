package doctor

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/knee/knee/internal/doctor/headroom"
)

func checked(os string, files map[string]string, supplies ...headroom.Supply) string {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	var out strings.Builder
	for _, f := range (host{os, root, 8, 8}).check(supplies) {
		f.Write(&out)
	}
	return out.String()
}

var stockLinux = map[string]string{
	"proc/sys/fs/nr_open":                   "1048576",
	"proc/sys/fs/file-max":                  "800000",
	"proc/sys/net/ipv4/tcp_mem":             "90000\t120000\t180000",
	"proc/sys/net/core/somaxconn":           "128",
	"proc/sys/net/ipv4/tcp_max_syn_backlog": "512",
}

func TestEachLimitComesWithItsCommand(t *testing.T) {
	files := headroom.Supply{Resource: headroom.Files, Need: 2e6, Have: 1024}
	ports := headroom.Supply{Resource: headroom.Ports, Need: 200e3, Have: 16384}
	for os, wanted := range map[string][]string{
		"linux": {
			"FAIL  open files   needs 2,000,000, has 1,024\n          sudo sysctl -w fs.nr_open=2097152\n          sudo prlimit --pid $$ --nofile=2097152:2097152",
			"sudo sysctl -w net.ipv4.ip_local_port_range='1024 65535'", "use 4 times as many",
			"fs.file-max=4194304", "net.ipv4.tcp_mem='", "net.core.somaxconn=4096", "net.ipv4.tcp_max_syn_backlog=4096",
		},
		"darwin":  {"kern.maxfilesperproc=2097152", "ulimit -n 2097152", "net.inet.ip.portrange.first=1024"},
		"windows": {"netsh int ipv4 set dynamicport"},
	} {
		out := checked(os, stockLinux, files, ports)
		for _, want := range wanted {
			if !strings.Contains(out, want) {
				t.Errorf("no %q on %s:\n%s", want, os, out)
			}
		}
	}
}

func TestASmallLoadNeedsNoChange(t *testing.T) {
	out := checked("linux", stockLinux, headroom.Supply{Resource: headroom.Files, Need: 100, Have: 1024}, headroom.Supply{Resource: headroom.Memory, Need: 1})
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, "  ok") {
			t.Errorf("%q", line)
		}
	}
}

func TestTheTightestQuotaCounts(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"no CPU quota":       {"sys/fs/cgroup/cpu.max": "max 100000", "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"},
		"but a quota of 0.5": {"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/cpu.max": "400000 100000", "sys/fs/cgroup/a/cpu.max": "50000 100000"},
		"but a quota of 2":   {"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200000", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"},
		"within a quota":     {"sys/fs/cgroup/cpu.max": "1600000 100000"},
	} {
		if out := checked("linux", files); !strings.Contains(out, want) {
			t.Errorf("no %q in %s", want, out)
		}
	}
}
