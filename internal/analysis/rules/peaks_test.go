package rules_test

import (
	"syscall"
	"testing"

	"whymem/internal/limit"
	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
	"whymem/internal/units"
)

func TestSpike(t *testing.T) {
	above := func(usual float64, peaks ...curve) rt.Job {
		return heapOf(at(2, level(usual)), at(7, rt.Sum(peaks...)))
	}
	brief := func(mib, time float64) curve { return rt.Pulse(mib, time, time+0.5) }
	burst := func(mib float64) rt.Job {
		blame := rt.Blame{Blame: record.Blame{Time: 12, Topic: record.BurstBlocks}, Line: 7}
		return jobOf(rt.Process{Blocks: []rt.Block{at(2, level(100))}, Burst: rt.Pulse(mib, 12, 12.25), Blames: []rt.Blame{blame}})
	}
	spike := func(mib float64) outcome { return finds(found{"spike", mib, 7, "", false}) }
	hostCases{
		"under 64 MiB":                      {above(100, brief(63, 12)), nothing},
		"over 64 MiB":                       {above(100, brief(65, 12)), spike(65)},
		"under a fifth of the level":        {above(1000, brief(199, 12)), nothing},
		"over a fifth of the level":         {above(1000, brief(201, 12)), spike(201)},
		"for under a quarter of the run":    {above(100, rt.Pulse(200, 8, 13.75)), spike(200)},
		"for over a quarter of the run":     {above(100, rt.Pulse(200, 8, 14.25)), nothing},
		"to the end, for under an eighth":   {above(100, loads(200, 21.5)), spike(200)},
		"to the end, for over an eighth":    {above(100, loads(200, 21)), nothing},
		"twice":                             {above(100, brief(200, 5), brief(200, 13)), spike(200)},
		"three times":                       {above(100, brief(200, 5), brief(200, 13), brief(200, 21)), nothing},
		"in the first tenth of the run":     {above(100, brief(200, 1.75)), aNote},
		"after the first tenth":             {above(100, brief(200, 2.5)), spike(200)},
		"a lower one after one in the load": {above(100, brief(300, 1), brief(200, 12)), outcome{spike(200).findings, 1}},
		"between two samples, under 64 MiB": {burst(63), nothing},
		"between two samples, over 64 MiB":  {burst(65), spike(65)},
		"on top of a leak": {
			heapOf(at(2, level(100)), at(7, grows(300), inCache), at(8, brief(65, 12))), finds(retained(300), found{"spike", 65, 8, "", false}),
		},
	}.check(t)
}

func TestOverCapacity(t *testing.T) {
	under := func(applied limit.Limit, end record.End, job rt.Job) rt.Job {
		job.Limits, job.End = []limit.Limit{applied}, &end
		return job
	}
	succeeded, failed, killed := record.End{}, record.End{Code: 1}, record.End{Signal: int(syscall.SIGKILL), Machine: record.Machine{OOMKills: 1}}
	slurm := limit.Limit{Kind: limit.Slurm, Bytes: 900 * units.MiB, Counts: limit.SummedRSS}
	shm := limit.Limit{Kind: limit.SharedMemory, Bytes: 64 * units.MiB, Counts: limit.TmpfsFiles}
	large := heapOf(at(2, level(700)), at(3, level(300)))
	growingTo1000 := func(mib float64) rt.Job { return heapOf(at(2, level(1000-mib)), at(7, grows(mib), inCache)) }
	refused := func(time, mib float64, job rt.Job) rt.Job {
		job.Refusal, job.End = &rt.Refusal{Time: time, MiB: mib, Line: 9}, &failed
		return job
	}
	inShm := func(mib float64) rt.Job {
		job := files(record.SharedFile, 1, level(mib))
		job.Processes, job.ShmUsed = large.Processes, level(mib)
		return job
	}
	withMappedFile := files(record.DataFile, 1, grows(300))
	withMappedFile.Processes = large.Processes
	over := func(mib float64, line int, holder string) found {
		return found{"over-capacity", mib, line, holder, false}
	}
	hostCases{
		"near its limit":                     {under(rt.Container, succeeded, large), nothing},
		"killed at its limit":                {under(rt.Container, killed, large), finds(over(1024, 2, "cgroup"))},
		"killed while it read a mapped file": {under(rt.Container, killed, withMappedFile), finds(over(1024, 2, "cgroup"), found{"file-cache", 300, 4, "/data", false})},
		"under Slurm's allocation":           {under(slurm, succeeded, heapOf(at(2, level(899)))), nothing},
		"over Slurm's allocation":            {under(slurm, succeeded, heapOf(at(2, level(901)))), finds(over(901, 2, "Slurm"))},
		"over it only by the pages of files": {under(slurm, succeeded, jobOf(rt.Process{File: level(901)})), aNote},
		"growth is under a quarter of it":    {under(slurm, succeeded, growingTo1000(249)), finds(over(751, 2, "Slurm"), retained(249))},
		"growth is over a quarter of it":     {under(slurm, succeeded, growingTo1000(251)), finds(retained(251))},
		"failed with /dev/shm half full":     {under(shm, failed, inShm(32)), nothing},
		"failed with /dev/shm full":          {under(shm, failed, inShm(64)), finds(over(64, 4, "/dev/shm"))},
		"succeeded with /dev/shm full":       {under(shm, succeeded, inShm(64)), nothing},
		"failed over 10 s after a refusal":   {refused(13.9, 5000, large), nothing},
		"failed under 10 s after a refusal":  {refused(14.1, 5000, large), finds(over(5000, 9, "ulimit"))},
		"refused less than it had grown":     {refused(24, 299, growingTo1000(300)), finds(retained(300))},
		"refused more than it had grown":     {refused(24, 301, growingTo1000(300)), finds(over(301, 9, "ulimit"), retained(300))},
	}.check(t)
}
