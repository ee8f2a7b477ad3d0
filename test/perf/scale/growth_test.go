package scale_test

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"whymem/internal/sys/procfs"
	"whymem/internal/units"
	"whymem/test/harness"
)

type job struct {
	name       string
	command    []string
	memory     int64
	timesSteps bool
}

func jobs(b *testing.B) []job {
	b.Helper()
	load, python := harness.Compile(b, harness.Testdata("load.c"), "-O2", "-Wall", "-Wextra", "-Werror", "-pthread"), harness.Python(b)
	return []job{
		{name: "1GiB", command: []string{load, "resident", "1"}, memory: units.GiB, timesSteps: true},
		{name: "10GiB", command: []string{load, "resident", "10"}, memory: 10 * units.GiB, timesSteps: true},
		{name: "20processes", command: []string{python, harness.Testdata("pool.py"), "20"}},
		{name: "200processes", command: []string{python, harness.Testdata("pool.py"), "200"}, memory: units.GiB},
		{name: "64threads", command: []string{load, "threads", "64"}},
		{name: "50000mappings", command: []string{load, "mappings", "50000"}, timesSteps: true},
		{name: "10000commands", command: []string{"make", "-f", harness.Testdata("build.mk")}},
	}
}

func needMemory(b *testing.B, bytes int64) {
	b.Helper()
	if info, err := procfs.New("/proc").Meminfo(); err != nil || info.Available < bytes+units.GiB {
		b.Skipf("this needs %s of free memory", units.Bytes(bytes+units.GiB))
	}
}

// onOneCore pins the commands that this goroutine starts from now on. Its thread ends with it.
func onOneCore(b *testing.B) {
	b.Helper()
	runtime.LockOSThread()
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		b.Fatal(err)
	}
	for core := 0; one.Count() == 0; core++ {
		if allowed.IsSet(core) {
			one.Set(core)
		}
	}
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkCost runs each job bare and under whymem at the same time, so that both meet the same noise.
func BenchmarkCost(b *testing.B) {
	for _, job := range jobs(b) {
		b.Run(job.name, func(b *testing.B) {
			needMemory(b, 2*job.memory)
			onOneCore(b)
			rounds := figures{}
			for b.Loop() {
				command, _ := wrapped(b, job.command)
				awaitBare, awaitWrapped := measure(b, job.command), measure(b, command)
				bare, with := awaitBare(), awaitWrapped()
				rounds.add("x-cpu", with.cpu.Seconds()/bare.cpu.Seconds())
				rounds.add("bare-s", bare.cpu.Seconds())
				rounds.add("recorder-%core", 100*with.ownCPU.Seconds()/with.wall.Seconds())
				rounds.add("recorder-MiB", float64(with.ownPeak)/harness.MiB)
				if with.largest > 2*with.ownPeak { // or else the largest process is whymem
					rounds.add("added-MiB", float64(with.largest-bare.largest)/harness.MiB)
				}
			}
			rounds.report(b)
		})
	}
}

// BenchmarkStall runs the two in turn, since a job that shares its core is held up by that alone.
func BenchmarkStall(b *testing.B) {
	for _, job := range slices.DeleteFunc(jobs(b), func(job job) bool { return !job.timesSteps }) {
		b.Run(job.name, func(b *testing.B) {
			needMemory(b, job.memory)
			rounds := figures{}
			for b.Loop() {
				command, _ := wrapped(b, job.command)
				rounds.add("bare-longest-ms", longestStep(b, job.command))
				rounds.add("longest-ms", longestStep(b, command))
			}
			rounds.report(b)
		})
	}
}

func longestStep(b *testing.B, command []string) (milliseconds float64) {
	b.Helper()
	var seconds float64
	output := measure(b, command)().output
	if _, err := fmt.Sscanf(output, "longest %f", &seconds); err != nil {
		b.Fatalf("%q printed %s", command, strconv.Quote(output))
	}
	return 1000 * seconds
}

// BenchmarkStart measures what whymem adds to a command that exits at once.
func BenchmarkStart(b *testing.B) {
	const budgetMilliseconds = 50
	rounds := figures{}
	for b.Loop() {
		for range 20 {
			command, _ := wrapped(b, []string{"true"})
			rounds.add("added-ms", 1000*(wallTime(b, command)-wallTime(b, []string{"true"})).Seconds())
		}
	}
	rounds.report(b)
	if added := rounds.median("added-ms"); added > budgetMilliseconds {
		b.Errorf("whymem adds %.0f ms, over the budget of %d", added, budgetMilliseconds)
	}
}
