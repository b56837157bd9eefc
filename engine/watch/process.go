package watch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

// Listing every process costs CPU that the load needs. It is done after relistAfter, or sooner if
// a process has been started, as long as it takes no more than one part of the time in relistCost.
const (
	relistAfter = 5 * time.Second
	relistCost  = 50
)

var errNoProcess = errors.New("no such process on this machine")

// A processTree is the processes that one source stands for, with their descendants.
// Their figures are added.
type processTree struct {
	roots      func(context.Context) []int32
	listed     time.Time
	listing    time.Duration     // how long that took
	newest     string            // the machine's latest process id then
	parents    map[int32]int32   // of the members
	cpu, ended meters[int32]     // ended is the CPU time of exited children
	sampled    map[int32]int32   // parents, as of the last sample
	owed       map[int32]float64 // CPU time of ended descendants that a member had yet to inherit then
	whole      bool              // no process had been started since the listing that the last sample used
	kernel     kernelFigures
}

func treeSource(text, name string, roots func(context.Context) []int32) Source {
	tree := &processTree{roots: roots, kernel: kernelFigures{root: os.DirFS("/")}}
	return Source{text: text, name: redact.Line(name), sample: tree.sample, local: true}
}

func pidSource(pid int32) Source {
	name := fmt.Sprintf("pid:%d", pid)
	return treeSource(name, name, func(context.Context) []int32 { return []int32{pid} })
}

func nameSource(name string) Source {
	return treeSource("name:"+name, name, func(ctx context.Context) []int32 { return named(ctx, name) })
}

func named(ctx context.Context, name string) (pids []int32) {
	all, _ := process.PidsWithContext(ctx) // a failure shows as no such process
	for _, pid := range all {
		got, err := (&process.Process{Pid: pid}).NameWithContext(ctx)
		if err == nil && int(pid) != os.Getpid() && (got == name || strings.EqualFold(got, name+".exe")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (t *processTree) relist(ctx context.Context) {
	pids := t.roots(ctx)
	if t.parents, t.listed = map[int32]int32{}, time.Now(); len(pids) == 0 {
		return
	}
	all, _ := process.PidsWithContext(ctx)
	children := map[int32][]int32{}
	for _, pid := range all {
		if parent, err := (&process.Process{Pid: pid}).PpidWithContext(ctx); err == nil && int(pid) != os.Getpid() {
			children[parent] = append(children[parent], pid)
		}
	}
	for _, pid := range pids {
		t.parents[pid] = 0
	}
	for i := 0; i < len(pids); i++ {
		for _, child := range children[pids[i]] {
			if _, known := t.parents[child]; !known {
				pids = append(pids, child)
			}
			t.parents[child] = pids[i]
		}
	}
	slices.Sort(pids)
	t.kernel.relist(pids)
}

func (t *processTree) sample(ctx context.Context) ([]stats.Reading, error) {
	newest, began := t.kernel.newestPID(), time.Now()
	if since := began.Sub(t.listed); len(t.parents) == 0 || since >= relistAfter || newest != t.newest && since >= relistCost*t.listing {
		t.relist(ctx)
		t.newest, t.listing = newest, time.Since(began)
	}
	threadCount := stats.Reading{Name: threads, Unit: stats.Count}
	resident := stats.Reading{Name: stats.Memory, Unit: stats.Bytes, Limit: t.kernel.memoryLimit}
	failure, used, now := errNoProcess, map[int32]float64{}, time.Now()
	ofEnded := map[int32]float64{}
	var pids []int32
	var faults, mostShared float64
	for _, pid := range slices.Sorted(maps.Keys(t.parents)) { // parents first, or one could inherit from a child that was just read
		p := &process.Process{Pid: pid}
		count, countErr := p.NumThreadsWithContext(ctx)
		times, timesErr := p.TimesWithContext(ctx)
		held, heldErr := p.MemoryInfoWithContext(ctx)
		if err := errors.Join(countErr, timesErr, heldErr); err != nil {
			if errors.Is(err, os.ErrPermission) {
				failure = errors.New("permission denied: run knee as the user that owns the process")
			}
			delete(t.parents, pid)
			continue
		}
		ofChildren, majorFaults := t.kernel.stat(pid)
		used[pid], faults = times.User+times.System+ofChildren, faults+majorFaults
		ofEnded[pid] = ofChildren
		if held.RSS > 0 { // a zombie is still listed, with no memory
			pids = append(pids, pid)
			threadCount.Value += float64(count)
			shared := t.kernel.sharedMemory(pid)
			resident.Value, mostShared = resident.Value+max(float64(held.RSS)-shared, 0), max(mostShared, shared)
		}
	}
	resident.Value += mostShared // workers map the same program and buffers, as PostgreSQL's do
	if len(pids) == 0 {
		clear(t.parents)
		return nil, failure
	}
	for pid := range used {
		// A new child's time so far is known to belong to this sample only if the last one listed all.
		if _, known := t.cpu[pid]; !known && t.whole && t.parents[pid] != 0 {
			t.cpu[pid] = meter{at: t.cpu[t.parents[pid]].at}
		}
	}
	t.whole = newest != "" && newest == t.newest
	t.discountEnded(used, ofEnded)
	cores := func(name string, of *meters[int32], totals map[int32]float64) stats.Reading {
		rates, span := of.rates(totals, now)
		sum := stats.Reading{Name: name, Unit: stats.Cores, Limit: t.kernel.cores, Gap: len(rates) == 0, Span: span}
		for _, rate := range rates {
			sum.Value += rate
		}
		return sum
	}
	readings := []stats.Reading{cores(stats.CPU, &t.cpu, used), resident, threadCount, hidden(cores(stats.ChildrenCPU, &t.ended, ofEnded))}
	return slices.Concat(readings, t.kernel.sample(pids, int(threadCount.Value), faults, now)), nil
}

// discountEnded keeps CPU time that was sampled already from counting again, when the kernel adds
// an ended process's time to its parent's.
func (t *processTree) discountEnded(used, ofEnded map[int32]float64) {
	owed := map[int32]float64{}
	for pid, m := range t.cpu {
		heir := pid
		for _, lives := used[heir]; !lives && heir != 0; _, lives = used[heir] {
			heir = t.sampled[heir]
		}
		if heir != pid {
			owed[heir] += m.total
		}
	}
	for pid, total := range ofEnded {
		if ended, known := t.ended[pid]; known {
			// An heir that was read just before the end inherits by the next sample. An orphan's time never comes.
			due := t.owed[pid] + owed[pid]
			inherited := min(due, max(total-ended.total, 0))
			owed[pid] = min(owed[pid], due-inherited)
			if inherited > 0 {
				t.ended[pid] = meter{min(ended.total+inherited, total), ended.at}
				t.cpu[pid] = meter{min(t.cpu[pid].total+inherited, used[pid]), ended.at}
			}
		}
	}
	t.sampled, t.owed = maps.Clone(t.parents), owed
}
