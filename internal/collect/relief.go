package collect

// Environment returns environ with what lets the job's processes share one bound on mapped pages, and hear Relieve
// and BoundMapped from their first instruction on. Start the job with its result whenever Options.Remedies is set,
// and call BoundMapped first if the job is to start under a bound. Without remedies it returns environ.
func (c *Collector) Environment(environ []string) []string { return environ }

// Relieve asks every process for one full collection and then one trim. It needs Set.WithRelief.
func (c *Collector) Relieve() {}

// BoundMapped bounds the job's summed resident pages of mapped data files; 0 lifts the bound. It needs
// Set.WithRelief, and may be called before the job starts.
func (c *Collector) BoundMapped(bytes int64) {}
