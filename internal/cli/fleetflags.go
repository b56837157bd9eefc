package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/doctor/headroom"
	"github.com/knee/knee/internal/fleet"
)

const maxAgents = 1000

// fleetFlags say where the load is made. They are no part of a plan, because a
// preset must not be able to start programs.
type fleetFlags struct{ config fleet.Config }

func (f *fleetFlags) options() []option.Option {
	c := &f.config
	return append([]option.Option{
		{Name: "ssh", Arg: "HOSTS", Repeats: true, Set: f.addHosts, Help: "make the load on these machines, such as vm1,user@vm2"},
		{Name: "ssh-command", Arg: "COMMAND", Default: "ssh", Help: "how to log in to them, such as 'ssh -F hosts.conf'",
			Set: func(command string) error {
				if c.SSH = strings.Fields(command); len(c.SSH) == 0 {
					return errors.New("name a program, such as ssh")
				}
				return nil
			}},
		{Name: "local-agents", Arg: "N", Set: option.Count(&c.Local, 1, maxAgents),
			Help: "make the load in N processes here, each with its own file limit"},
		{Name: "agents", Arg: "N", Set: option.Count(&c.Agents, 1, maxAgents), Help: "wait for N agents on --nats"},
	}, c.NATS.Options()...)
}

func (f *fleetFlags) addHosts(list string) error {
	hosts := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if f.config.Hosts = append(f.config.Hosts, hosts...); len(hosts) == 0 {
		return errors.New("name the machines, such as vm1,vm2")
	}
	return nil
}

// check refuses flags that contradict each other. Its error is a usage error.
func (f *fleetFlags) check() error {
	switch c := f.config; {
	case c.NATS.URL != "" && len(c.Hosts)+c.Local > 0:
		return errors.New("--nats uses agents that are running, --ssh and --local-agents start their own: use one or the other")
	case c.NATS.URL != "" && c.Agents == 0:
		return errors.New("--nats needs --agents N, the number of agents to wait for")
	case c.NATS.URL == "" && c.Agents > 0:
		return errors.New("--agents needs --nats URL; to start agents, use --ssh or --local-agents")
	}
	return nil
}

// remote reports whether other processes make the load.
func (f *fleetFlags) remote() bool { return f.offMachine() || f.config.Local > 0 }

// offMachine reports whether any of the load comes from other machines.
func (f *fleetFlags) offMachine() bool { return len(f.config.Hosts)+f.config.Agents > 0 }

// shortages returns the resources that this machine lacks for the load. It is empty if other machines take part.
func (f *fleetFlags) shortages(demands []headroom.Demand) (short []headroom.Supply) {
	if f.offMachine() {
		return nil
	}
	for _, supply := range headroom.Check(demands...) {
		if agents := int64(f.config.Local); agents > 0 && supply.Resource == headroom.Files {
			supply.Need += (agents - 1) * machine.ReservedFiles
			supply.Have *= agents
			supply.Fix = "raise --local-agents, or the limit with ulimit -n"
		}
		if supply.Short() {
			short = append(short, supply)
		}
	}
	return short
}

// start starts the engine in this process, or a coordinator for agents if the flags ask for a fleet.
func (f *fleetFlags) start(config engine.Config, job fleet.Job) (engine.Controller, error) {
	if !f.remote() {
		return engine.Start(config)
	}
	f.config.Version, job.Threads, job.Seed = version(), config.Threads, config.Seed
	if f.config.Local > 0 && len(f.config.Hosts) == 0 {
		job.Threads = cmp.Or(job.Threads, max(machine.Cores()/f.config.Local, 1))
	}
	return engine.Coordinate(config, fleet.New(f.config, job))
}
