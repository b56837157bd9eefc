package doctor

import (
	"fmt"
	"os"
	"strings"

	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/units"
)

const (
	// socketBytes is what the kernel sets aside for a socket with little in flight.
	socketBytes = 8 << 10
	// usefulBacklog is the longest listen backlog that knee could need.
	usefulBacklog = 4096
)

// A kernelLimit is one of Linux's limits on many connections.
type kernelLimit struct {
	name    string
	field   int // index of the limit among the sysctl's values
	need    int64
	verdict Severity // when there is too little
	effect  string
}

// kernel checks the settings that this machine shows, for a number of open files.
func (h host) kernel(files int64) (findings []Finding) {
	const forServers = "a server on this machine may drop new connections"
	pages := files * socketBytes / int64(os.Getpagesize())
	for _, s := range []kernelLimit{
		{"fs.nr_open", 0, files, Fail, "no process may open more files"},
		{"fs.file-max", 0, files, Fail, "all processes together may open no more files"},
		{"net.ipv4.tcp_mem", 1, pages, Note, "beyond that many pages the kernel squeezes socket buffers"},
		{"net.netfilter.nf_conntrack_max", 0, files, Note, "a firewall that tracks connections drops the rest"},
		{"net.core.somaxconn", 0, min(files, usefulBacklog), Note, forServers},
		{"net.ipv4.tcp_max_syn_backlog", 0, min(files, usefulBacklog), Note, forServers},
	} {
		if values := h.sysctl(s.name); len(values) > s.field {
			findings = append(findings, s.judge(values))
		}
	}
	return findings
}

func (s kernelLimit) judge(values []int64) Finding {
	have := values[s.field]
	if have >= 1<<62 {
		return finding(OK, "kernel", "%s has no limit", s.name)
	}
	f := finding(OK, "kernel", "%s is %s", s.name, units.Count(have))
	if have >= s.need {
		return f
	}
	enough := roundUp(s.need)
	if s.name == "fs.file-max" {
		enough *= 2 // the rest of the machine has files too
	}
	wanted := []int64{enough}
	if len(values) == 3 { // low, pressure and high
		wanted = []int64{enough * 3 / 4, enough, enough * 3 / 2}
	}
	f.Verdict, f.Fixes = s.verdict, []string{setSysctl(s.name, wanted...)}
	f.Text += fmt.Sprintf(", below %s: %s", units.Count(s.need), s.effect)
	return f
}

func (h host) sysctl(name string) []int64 {
	return machine.Numbers(h.root, "proc/sys/"+strings.ReplaceAll(name, ".", "/"))
}

func setSysctl(name string, values ...int64) string {
	value := strings.Trim(fmt.Sprint(values), "[]")
	if len(values) > 1 {
		value = "'" + value + "'"
	}
	return "sudo sysctl -w " + name + "=" + value
}
