package watch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

// Listing every process costs CPU that the load needs, so it is done only this often.
const relistAfter = 5 * time.Second

var errNoProcess = errors.New("no such process on this machine")

// A processGroup is the processes that one source stands for. Their figures are added.
type processGroup struct {
	list    func(context.Context) []int32
	listed  time.Time
	members map[int32]*meter // of CPU seconds
}

func pidSource(pid int32) Source {
	f := &processGroup{list: func(context.Context) []int32 { return []int32{pid} }}
	return Source{name: fmt.Sprintf("pid:%d", pid), sample: f.sample}
}

func nameSource(name string) Source {
	f := &processGroup{list: func(ctx context.Context) []int32 { return named(ctx, name) }}
	return Source{name: redact.Line(name), sample: f.sample}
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

func (f *processGroup) relist(ctx context.Context) {
	members := map[int32]*meter{}
	for _, pid := range f.list(ctx) {
		if members[pid] = f.members[pid]; members[pid] == nil {
			members[pid] = &meter{}
		}
	}
	f.members, f.listed = members, time.Now()
}

func (f *processGroup) sample(ctx context.Context) ([]stats.Reading, error) {
	if len(f.members) == 0 || time.Since(f.listed) >= relistAfter {
		f.relist(ctx)
	}
	threadCount := stats.Reading{Name: threads, Unit: stats.Count}
	cores := stats.Reading{Name: cpu, Unit: stats.Cores, Gap: true}
	resident := stats.Reading{Name: memory, Unit: stats.Bytes}
	failure := errNoProcess
	for pid, used := range f.members {
		p := &process.Process{Pid: pid}
		count, countErr := p.NumThreadsWithContext(ctx)
		times, timesErr := p.TimesWithContext(ctx)
		held, heldErr := p.MemoryInfoWithContext(ctx)
		// A process that has ended and not been waited for is still listed, without memory.
		if err := errors.Join(countErr, timesErr, heldErr); err != nil || held.RSS == 0 {
			if errors.Is(err, os.ErrPermission) {
				failure = errors.New("permission denied: run knee as the user that owns the process")
			}
			delete(f.members, pid)
			continue
		}
		threadCount.Value += float64(count)
		resident.Value += float64(held.RSS)
		if rate, ok := used.rate(times.User+times.System, time.Now()); ok {
			cores.Value, cores.Gap = cores.Value+rate, false
		}
	}
	if len(f.members) == 0 {
		return nil, failure
	}
	return []stats.Reading{threadCount, cores, resident}, nil
}
