package fleet

import (
	"sync/atomic"

	"github.com/knee/knee/engine/protocol/option"
)

// agentInputs are a job's inputs, with the followed files as the controller last sent them.
type agentInputs struct {
	option.Recorded
	files *atomic.Pointer[map[string][]byte]
}

func (in agentInputs) Follow(name string) func() []byte {
	return func() []byte {
		if files := in.files.Load(); files != nil {
			return (*files)[name]
		}
		return nil
	}
}

// followedFiles reads the current contents of the files that workloads re-read during the run.
func (j Job) followedFiles() map[string][]byte {
	files := map[string][]byte{}
	for _, name := range j.Inputs.Followed {
		files[name] = option.System{}.Follow(name)()
	}
	return files
}
