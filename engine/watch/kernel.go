package watch

import (
	"bufio"
	"cmp"
	"fmt"
	"io/fs"
	"math/big"
	"math/bits"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/stats"
)

const (
	// maxThreads bounds the files that one sample reads.
	maxThreads = 2000
	// A server opens its listening sockets first, so only this many of its descriptors are searched.
	listenersAmong = 256
	ticksPerSecond = 100 // in which /proc counts CPU time
)

// kernelFigures are what only Linux tells of some processes. Elsewhere its files are
// missing, and there are no readings.
type kernelFigures struct {
	root fs.FS

	cores       float64 // that the processes may use, by their affinity and quotas
	memoryLimit float64
	fileLimits  map[int32]float64
	quotas      map[string]quota // by directory
	listeners   map[string]bool  // the inodes of sockets
	tables      []string         // the files in which those are listed

	ran, waited meters[string] // by thread
	throttled   meters[string] // by directory
	faults      meter
}

type quota struct{ cores, period float64 }

func (k *kernelFigures) text(format string, args ...any) string {
	text, _ := fs.ReadFile(k.root, fmt.Sprintf(format, args...))
	return string(text)
}

// after returns the words that follow a label at the start of a line.
func after(text, label string) []string {
	_, rest, _ := strings.Cut("\n"+text, "\n"+label)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// number returns one of some words, or 0 if it is missing or is one such as "max".
func number(words []string, index int) float64 {
	if index < 0 || index >= len(words) {
		return 0
	}
	value, _ := strconv.ParseFloat(words[index], 64)
	return value
}

// relist reads the limits, which seldom change.
func (k *kernelFigures) relist(pids []int32) {
	k.fileLimits, k.quotas, k.memoryLimit = map[int32]float64{}, map[string]quota{}, 0
	affinity, unlimited := new(big.Int), false
	groups := map[string]bool{}
	for _, pid := range pids {
		k.fileLimits[pid] = number(after(k.text("proc/%d/limits", pid), "Max open files"), 0)
		mask := strings.ReplaceAll(strings.Join(after(k.text("proc/%d/status", pid), "Cpus_allowed:"), ""), ",", "")
		if own, ok := new(big.Int).SetString(mask, 16); ok {
			affinity.Or(affinity, own)
		}
		if group := k.text("proc/%d/cgroup", pid); !groups[group] {
			groups[group] = true
			unlimited = !k.findQuota(pid) || unlimited
			k.memoryLimit = float64(machine.MemoryLimit(k.root, fmt.Sprint(pid)))
		}
	}
	if len(groups) > 1 {
		k.memoryLimit = 0
	}
	allowed := 0
	for _, word := range affinity.Bits() {
		allowed += bits.OnesCount(uint(word))
	}
	online := cmp.Or(strings.Count(k.text("proc/stat"), "\ncpu"), runtime.NumCPU())
	k.cores = float64(min(cmp.Or(allowed, online), online))
	var granted float64
	for _, q := range k.quotas {
		granted += q.cores
	}
	if !unlimited {
		k.cores = min(k.cores, granted)
	}
	k.findListeners(pids)
}

// findQuota notes the tightest CPU quota over a process, if it has one.
func (k *kernelFigures) findQuota(pid int32) bool {
	cores, period, where := machine.CPUQuota(k.root, machine.Cgroups(k.root, fmt.Sprint(pid), "cpu"))
	if where != "" {
		k.quotas[where] = quota{cores, period.Seconds()}
	}
	return where != ""
}

func (k *kernelFigures) findListeners(pids []int32) {
	k.listeners, k.tables = map[string]bool{}, nil
	for _, pid := range pids[:min(len(pids), 8)] { // workers share their parent's
		for fd := range listenersAmong {
			link, _ := fs.ReadLink(k.root, fmt.Sprintf("proc/%d/fd/%d", pid, fd))
			if inode, ok := strings.CutPrefix(link, "socket:["); ok {
				k.listeners[strings.TrimSuffix(inode, "]")] = true
			}
		}
	}
	for _, table := range []string{"tcp", "tcp6"} {
		table = fmt.Sprintf("proc/%d/net/%s", pids[0], table)
		if _, listens := k.unaccepted(table); listens {
			k.tables = append(k.tables, table)
		}
	}
}

// unaccepted counts the connections that wait on the processes' listening sockets. Those
// come first in the table, so the connections after them are not read.
func (k *kernelFigures) unaccepted(table string) (waiting float64, listens bool) {
	file, err := k.root.Open(table)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	const state, queues, inode, listening = 3, 4, 9, "0A"
	lines := bufio.NewScanner(file)
	for lines.Scan(); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if len(words) <= inode || words[state] != listening {
			break
		}
		if k.listeners[words[inode]] {
			_, text, _ := strings.Cut(words[queues], ":")
			count, _ := strconv.ParseUint(text, 16, 32)
			waiting, listens = waiting+float64(count), true
		}
	}
	return waiting, listens
}

// stat returns the CPU seconds of a process's children that have ended, which is where a
// server that forks for each request spends them, and how often it has waited for a page.
func (k *kernelFigures) stat(pid int32) (ofChildren, majorFaults float64) {
	text := k.text("proc/%d/stat", pid)
	words := strings.Fields(text[strings.LastIndex(text, ")")+1:])
	return (number(words, 13) + number(words, 14)) / ticksPerSecond, number(words, 9)
}

// newestPID changes whenever a process or a thread is started.
func (k *kernelFigures) newestPID() string {
	text := k.text("proc/loadavg")
	return text[strings.LastIndex(text, " ")+1:]
}

// sharedMemory returns the resident bytes of a process's mapped files and shared memory. The exact
// share, PSS, would walk the process's page tables under its lock, and so slow the target.
func (k *kernelFigures) sharedMemory(pid int32) float64 {
	return number(strings.Fields(k.text("proc/%d/statm", pid)), 2) * float64(os.Getpagesize())
}

func (k *kernelFigures) sample(pids []int32, threadCount int, faults float64, now time.Time) (readings []stats.Reading) {
	if threadCount <= maxThreads {
		readings = k.threads(pids, now)
	}
	if len(k.quotas) > 0 {
		periods := map[string]float64{}
		for dir, q := range k.quotas {
			periods[dir] = number(after(k.text("%s/cpu.stat", dir), "nr_throttled "), 0) * q.period
		}
		rates, span := k.throttled.rates(periods, now)
		readings = append(readings, highestShare(stats.Throttled, rates, span))
	}
	if files, ok := k.files(pids); ok {
		readings = append(readings, files)
	}
	if len(k.tables) > 0 {
		queue := stats.Reading{Name: stats.ListenQueue, Unit: stats.Count}
		for _, table := range k.tables {
			waiting, _ := k.unaccepted(table)
			queue.Value += waiting
		}
		readings = append(readings, queue)
	}
	return append(readings, hidden(k.faults.read(stats.MajorFaults, stats.PerSecond, faults, now)))
}

func (k *kernelFigures) threads(pids []int32, now time.Time) []stats.Reading {
	ran, waited := map[string]float64{}, map[string]float64{}
	for _, pid := range pids {
		dir := fmt.Sprintf("proc/%d/task", pid)
		tasks, _ := fs.ReadDir(k.root, dir)
		for _, task := range tasks {
			if words := strings.Fields(k.text("%s", path.Join(dir, task.Name(), "schedstat"))); number(words, 0) > 0 {
				ran[task.Name()], waited[task.Name()] = number(words, 0)/1e9, number(words, 1)/1e9
			}
		}
	}
	if len(ran) == 0 {
		return nil
	}
	running, span := k.ran.rates(ran, now)
	demand, _ := k.waited.rates(waited, now)
	wait := stats.Reading{Name: stats.CoreWait, Unit: stats.Cores, Gap: len(demand) == 0, Span: span}
	for thread, waiting := range demand {
		wait.Value += waiting
		demand[thread] += running[thread]
	}
	// schedstat counts a wait when it ends, so one sample may exceed 100% and the next fall short.
	// Clamping to 1 would lower the mean.
	most := hidden(highestShare(stats.ThreadDemand, demand, span))
	for _, value := range demand {
		most.Value = max(most.Value, value)
	}
	return []stats.Reading{highestShare(stats.BusiestThread, running, span), wait, most}
}

func highestShare(name string, rates map[string]float64, span time.Duration) stats.Reading {
	r := stats.Reading{Name: name, Unit: stats.Share, Limit: 1, Gap: len(rates) == 0, Span: span}
	for _, rate := range rates {
		r.Value = max(r.Value, min(rate, 1))
	}
	return r
}

// files returns the open files of the process that is closest to its own limit.
func (k *kernelFigures) files(pids []int32) (fullest stats.Reading, ok bool) {
	for _, pid := range pids {
		dir := fmt.Sprintf("proc/%d/fd", pid)
		info, err := fs.Stat(k.root, dir)
		if err != nil {
			continue
		}
		// Since Linux 6.2 the directory's size is the count, which spares listing it.
		count := float64(info.Size())
		if count == 0 {
			entries, _ := fs.ReadDir(k.root, dir)
			count = float64(len(entries))
		}
		if limit := k.fileLimits[pid]; count > 0 && (!ok || count*fullest.Limit > fullest.Value*limit) {
			fullest, ok = stats.Reading{Name: stats.OpenFiles, Unit: stats.Count, Value: min(count, cmp.Or(limit, count)), Limit: limit}, true
		}
	}
	return fullest, ok
}
