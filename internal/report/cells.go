package report

// A Dimension is a flag or a parameter that a table varies, with its values in order.
type Dimension struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
}

// A Cell is one combination of a table's values.
type Cell struct {
	Values map[string]string `json:"values"` // by the name of each dimension
	Best   bool              `json:"best,omitempty"`
	Runs   []*Report         `json:"runs"` // the repeats that finished, in their order
}
