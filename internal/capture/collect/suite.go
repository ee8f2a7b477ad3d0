package collect

import "whymem/internal/capture/suite"

// Runner returns a process of the job that runs tests, or nil if it is none of the job's or has no probe.
func (c *Collector) Runner(pid int) *suite.Runner {
	if p := c.heap.ByPID(pid); p == nil || p.Table == nil {
		c.sampleNow() // it may have started since the last tick
	}
	return c.suite.Runner(pid)
}
