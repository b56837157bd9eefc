package watch

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/net"

	"github.com/knee/knee/engine/stats"
)

const (
	localhost = "localhost" // as typed in --watch
	hostName  = "host"      // as it is shown
)

// hostTotals are a machine's own counters, however they were read.
type hostTotals struct {
	cores                   float64
	busy, steal             float64 // seconds, over all cores; busy includes steal
	memory, availableMemory float64
	bytes                   map[direction]float64
	speeds                  map[string]float64 // bytes a second, of the links that state one
	diskSeconds             map[string]float64
	overflows               float64 // of listen queues; negative if that is not known
}

type direction struct {
	link string
	sent bool
}

func newHostTotals() hostTotals {
	return hostTotals{bytes: map[direction]float64{}, speeds: map[string]float64{}, diskSeconds: map[string]float64{}, overflows: -1}
}

// A host turns a machine's totals into readings.
type host struct {
	busy, steal, overflows meter
	bytes                  meters[direction]
	disks                  meters[string]
}

func (h *host) readings(totals hostTotals, now time.Time) []stats.Reading {
	steal := h.steal.read(stats.Steal, stats.Share, totals.steal/totals.cores, now)
	readings := []stats.Reading{limited(h.busy.read(stats.HostCPU, stats.Cores, totals.busy, now), totals.cores), limited(steal, 1)}
	if totals.memory > 0 {
		readings = append(readings, stats.Reading{Name: stats.HostMemory, Unit: stats.Bytes, Value: totals.memory - totals.availableMemory, Limit: totals.memory})
	}
	if len(totals.bytes) > 0 {
		rates, span := h.bytes.rates(totals.bytes, now)
		network := stats.Reading{Name: stats.Network, Unit: stats.BytesPerSecond, Gap: len(rates) == 0, Span: span}
		const usualSpeed = 10e9 / 8
		fullest := -1.0
		for way, rate := range rates {
			speed := max(totals.speeds[way.link], 0)
			if share := rate / cmp.Or(speed, usualSpeed); share > fullest && way.link != "lo" {
				fullest, network.Value, network.Limit = share, rate, speed
			}
		}
		readings = append(readings, network)
	}
	if len(totals.diskSeconds) > 0 {
		rates, span := h.disks.rates(totals.diskSeconds, now)
		readings = append(readings, highestShare(stats.DiskBusy, rates, span))
	}
	if totals.overflows >= 0 {
		readings = append(readings, h.overflows.read(stats.ListenOverflows, stats.PerSecond, totals.overflows, now))
	}
	return readings
}

func hostSource() Source {
	h, kernel := new(host), &kernelFigures{root: os.DirFS("/")}
	return Source{text: localhost, name: hostName, sample: func(ctx context.Context) ([]stats.Reading, error) {
		totals, now := newHostTotals(), time.Now()
		cores, err := cpu.TimesWithContext(ctx, true)
		if err != nil || len(cores) == 0 {
			return nil, cmp.Or(err, os.ErrNotExist)
		}
		for _, t := range cores {
			totals.cores++
			totals.busy += t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
			totals.steal += t.Steal
		}
		if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
			totals.memory, totals.availableMemory = float64(memory.Total), float64(memory.Available)
		}
		links, _ := net.IOCountersWithContext(ctx, true)
		for _, link := range links {
			totals.bytes[direction{link.Name, true}], totals.bytes[direction{link.Name, false}] = float64(link.BytesSent), float64(link.BytesRecv)
		}
		kernel.addTo(&totals)
		return h.readings(totals, now), nil
	}}
}

// addTo adds what only Linux tells of a host.
func (k *kernelFigures) addTo(totals *hostTotals) {
	for way, bytes := range totals.bytes {
		if way.sent && bytes > 0 {
			totals.speeds[way.link] = number(strings.Fields(k.text("sys/class/net/%s/speed", way.link)), 0) * 1e6 / 8
		}
	}
	for line := range strings.Lines(k.text("proc/diskstats")) {
		if words := strings.Fields(line); len(words) > 12 {
			totals.diskSeconds[words[2]] = number(words, 12) / 1000
		}
	}
	// One line has the names, and the next the values.
	if names, values, ok := strings.Cut(k.text("proc/net/netstat"), "\n"); ok {
		totals.overflows = number(strings.Fields(values), slices.Index(strings.Fields(names), "ListenOverflows"))
	}
}

// The metrics of node_exporter that say the same.
const (
	nodeCPU       = "node_cpu_seconds_total"
	nodeMemory    = "node_memory_MemTotal_bytes"
	nodeAvailable = "node_memory_MemAvailable_bytes"
	nodeSent      = "node_network_transmit_bytes_total"
	nodeReceived  = "node_network_receive_bytes_total"
	nodeSpeed     = "node_network_speed_bytes"
	nodeDisk      = "node_disk_io_time_seconds_total"
	nodeOverflows = "node_netstat_TcpExt_ListenOverflows"
)

var nodeMetrics = []string{nodeCPU, nodeMemory, nodeAvailable, nodeSent, nodeReceived, nodeSpeed, nodeDisk, nodeOverflows}

// host returns the totals of a page that is node_exporter's.
func (p page) host() (totals hostTotals, ok bool) {
	totals = newHostTotals()
	for _, sample := range p.samples {
		value, device := float64(sample.Value), string(sample.Metric["device"])
		switch name, mode := string(sample.Metric["__name__"]), sample.Metric["mode"]; {
		case name == nodeCPU && mode == "idle":
			totals.cores++
		case name == nodeCPU && mode != "iowait":
			if totals.busy += value; mode == "steal" {
				totals.steal += value
			}
		case name == nodeMemory:
			totals.memory = value
		case name == nodeAvailable:
			totals.availableMemory = value
		case name == nodeSent, name == nodeReceived:
			totals.bytes[direction{device, name == nodeSent}] = value
		case name == nodeSpeed:
			totals.speeds[device] = value
		case name == nodeDisk:
			totals.diskSeconds[device] = value
		case name == nodeOverflows:
			totals.overflows = value
		}
	}
	return totals, totals.cores > 0
}
