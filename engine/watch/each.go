package watch

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

// instances are the processes of one name, each with figures of its own.
type instances struct {
	name    string
	listed  time.Time
	running []instance
}

type instance struct {
	Source
	pid int32
}

func eachSource(name string) Source {
	return Source{name: redact.Line(name), sample: (&instances{name: name}).sample, local: true}
}

func (in *instances) sample(ctx context.Context) (all []stats.Reading, err error) {
	if len(in.running) == 0 || time.Since(in.listed) >= relistAfter {
		in.relist(ctx)
	}
	err = errNoProcess
	for _, one := range in.running {
		var readings []stats.Reading
		readings, err = one.sample(ctx)
		for _, reading := range readings {
			reading.Source = one.name
			all = append(all, reading)
		}
	}
	if len(all) == 0 {
		return nil, err
	}
	return all, nil
}

func (in *instances) relist(ctx context.Context) {
	pids := named(ctx, in.name)
	in.running = slices.DeleteFunc(in.running, func(one instance) bool { return !slices.Contains(pids, one.pid) })
	for _, pid := range pids {
		if slices.ContainsFunc(in.running, func(one instance) bool { return one.pid == pid }) {
			continue
		}
		added := instance{pidSource(pid), pid}
		added.name = redact.Line(in.name + " " + instanceLabel(ctx, pid))
		if slices.ContainsFunc(in.running, func(one instance) bool { return one.name == added.name }) {
			added.name += fmt.Sprint(" ", pid)
		}
		in.running = append(in.running, added)
	}
	in.listed = time.Now()
}

// instanceLabel is the application that a Dapr sidecar serves, which outlasts a restart, or else the process id.
func instanceLabel(ctx context.Context, pid int32) string {
	args, _ := (&process.Process{Pid: pid}).CmdlineSliceWithContext(ctx)
	for i, arg := range args {
		switch flag, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "="); {
		case flag == "app-id" && joined:
			return value
		case flag == "app-id" && i+1 < len(args):
			return args[i+1]
		}
	}
	return strconv.Itoa(int(pid))
}
