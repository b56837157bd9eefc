// Package bench measures knee beside the load testers that it replaces. It holds only
// benchmarks, for Linux with two cores or more; docs/performance.md has the method.
package bench
