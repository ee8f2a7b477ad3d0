package collect

import (
	"whymem/internal/record"
	"whymem/internal/scrub"
)

// rankOf is the rank that a launcher within the job gave a process or its ancestor, or nil.
func (c *Collector) rankOf(p *process) *int {
	if p.parent != nil && (p.parent.Rank != nil || p.Forked) {
		return p.parent.Rank
	}
	if task, hasRank := record.TaskOf(scrub.Environment(p.handle.Environment())); hasRank && task != c.task {
		return &task.Rank
	}
	return nil
}
