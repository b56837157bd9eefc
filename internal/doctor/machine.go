package doctor

import (
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"runtime"

	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/internal/doctor/headroom"
)

// maxPorts is the widest sensible range, 1024 to 65535.
const maxPorts = 64512

// A host is a machine as the checks see it.
type host struct {
	os          string
	root        fs.FS
	cpus, cores int // the machine's CPUs, and how many of them Go will use
}

// Machine checks this machine for targets that run at the same time.
func Machine(demands ...headroom.Demand) []Finding {
	return host{runtime.GOOS, os.DirFS("/"), runtime.NumCPU(), machine.Cores()}.check(headroom.Check(demands...))
}

func (h host) check(supplies []headroom.Supply) (findings []Finding) {
	var files int64
	for _, supply := range supplies {
		if supply.Resource == headroom.Files {
			files = supply.Need
		}
		findings = append(findings, h.judge(supply))
	}
	return append(append(findings, h.processors()), h.kernel(files)...)
}

func (h host) judge(r headroom.Supply) Finding {
	need, have, scope := units.Count(r.Need), units.Count(r.Have), ""
	switch r.Resource {
	case headroom.Memory:
		need, have, scope = "about "+units.Bytes(r.Need), units.Bytes(r.Have), " free"
	case headroom.Ports:
		scope = " for each pair of addresses"
	}
	if r.Have == 0 {
		have, scope = "no known limit", ""
	}
	f := finding(OK, string(r.Resource), "needs %s, has %s%s", need, have, scope)
	if r.Short() {
		f.Verdict, f.Fixes = Fail, h.fixes(r)
	}
	return f
}

func (h host) fixes(r headroom.Supply) []string {
	switch r.Resource {
	case headroom.Files:
		return h.moreFiles(roundUp(r.Need))
	case headroom.Ports:
		return h.morePorts(r)
	}
	return []string{"# " + r.Fix}
}

// moreFiles raises the hard limit, since knee already uses all that it allows.
func (h host) moreFiles(n int64) []string {
	if h.os != "linux" {
		return []string{
			fmt.Sprintf("sudo sysctl -w kern.maxfiles=%d kern.maxfilesperproc=%d", 2*n, n),
			fmt.Sprintf("ulimit -n %d", n),
		}
	}
	var fixes []string
	if ceiling := h.sysctl("fs.nr_open"); len(ceiling) == 1 && ceiling[0] < n {
		fixes = append(fixes, setSysctl("fs.nr_open", n))
	}
	return append(fixes,
		fmt.Sprintf("sudo prlimit --pid $$ --nofile=%d:%[1]d  # for this shell", n),
		fmt.Sprintf(`echo "$USER - nofile %d" | sudo tee /etc/security/limits.d/knee.conf  # for later logins`, n),
	)
}

func (h host) morePorts(r headroom.Supply) (fixes []string) {
	if r.Have < maxPorts {
		fixes = append(fixes, map[string]string{
			"linux":   setSysctl("net.ipv4.ip_local_port_range", 1024, 65535),
			"darwin":  "sudo sysctl -w net.inet.ip.portrange.first=1024",
			"windows": "netsh int ipv4 set dynamicport tcp start=1025 num=64511",
		}[h.os])
	}
	if r.Need > maxPorts {
		fixes = append(fixes, fmt.Sprintf("# and use %d times as many target ports (HOST:FIRST-LAST) or --source addresses", (r.Need+maxPorts-1)/maxPorts))
	}
	return fixes
}

func (h host) processors() Finding {
	f := finding(OK, "cores", "%d, with no CPU quota", h.cpus)
	quota, _, _ := machine.CPUQuota(h.root, append(machine.Cgroups(h.root, "self", "cpu"), "sys/fs/cgroup", "sys/fs/cgroup/cpu"))
	switch {
	case quota > 0 && quota < float64(h.cpus):
		f = finding(Note, "cores", "%d, but a quota of %s: time spent throttled would count as the target's latency", h.cpus, units.Number(quota))
		f.Fixes = []string{
			fmt.Sprintf("docker update --cpus %d CONTAINER  # on the host, or", h.cpus),
			"sudo systemctl set-property --runtime UNIT CPUQuota=",
		}
	case h.cores < h.cpus:
		f = finding(Note, "cores", "%d, but GOMAXPROCS holds knee to %d", h.cpus, h.cores)
		f.Fixes = []string{"unset GOMAXPROCS"}
	case quota > 0:
		f.Text = fmt.Sprintf("%d, within a quota of %s", h.cpus, units.Number(quota))
	}
	return f
}

// roundUp returns the first power of two, from 1024 on, that is not below n.
func roundUp(n int64) int64 { return 1 << bits.Len64(uint64(max(n, 1024)-1)) }
