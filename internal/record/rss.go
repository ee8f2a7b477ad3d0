package record

// RSS is the process's resident memory.
func (u Usage) RSS() int64 { return u.Anon + u.File + u.Shmem }

// LatestRSS is the job's summed RSS at its last sample or its last tick, whichever is later.
func (r *Recording) LatestRSS() (bytes int64) {
	if len(r.Samples) == 0 || r.Samples[len(r.Samples)-1].Time < r.LastTick.Time {
		return r.LastTick.RSS
	}
	for _, usage := range r.Samples[len(r.Samples)-1].Processes {
		bytes += usage.RSS()
	}
	return bytes
}
