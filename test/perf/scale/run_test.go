// Package scale_test measures what whymem costs as the job grows, and how long it holds a job up.
package scale_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/internal/sys/procfs"
	"whymem/internal/units"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// wrapped returns a job's command under whymem, and where it will record.
func wrapped(b *testing.B, job []string) (command []string, recording string) {
	b.Helper()
	recording = filepath.Join(b.TempDir(), "job.wm")
	return slices.Concat([]string{harness.Binary, "run", "--quiet", "-o", recording, "--"}, job), recording
}

// usage is what a command took: the CPU time of its whole tree, and its first process's own share and memory.
type usage struct {
	cpu, ownCPU, wall time.Duration
	ownPeak, largest  int64 // the second is the peak of its largest process
	output            string
}

// measure starts a command, and returns a function that waits for its usage.
func measure(b *testing.B, words []string) func() usage {
	b.Helper()
	began := time.Now()
	process := harness.Start(b, exec.Command(words[0], words[1:]...))
	watched := make(chan usage, 1)
	go func() {
		own := watch(process.Process.Pid)
		own.wall = time.Since(began)
		watched <- own
	}()
	return func() usage {
		used := <-watched
		result := process.Wait()
		if result.Code != 0 {
			b.Fatalf("%q failed: %+v", words, result)
		}
		used.cpu, used.output = process.ProcessState.UserTime()+process.ProcessState.SystemTime(), result.Stdout
		used.largest = process.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * units.KiB
		return used
	}
}

// watch follows a child until it is a zombie. Once reaped, its figures are mixed with its own children's.
func watch(pid int) (own usage) {
	handle := procfs.New("/proc").Process(pid)
	defer handle.Close()
	for stat, err := handle.Stat(); err == nil && !stat.Ended; stat, err = handle.Stat() {
		status, _ := handle.Status()
		own.ownPeak = max(own.ownPeak, status.Peak)
		time.Sleep(50 * time.Millisecond)
	}
	const userTime, systemTime, clockTick = 11, 12, 10 * time.Millisecond
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	for _, field := range []string{fields[userTime], fields[systemTime]} {
		ticks, _ := strconv.Atoi(field)
		own.ownCPU += time.Duration(ticks) * clockTick
	}
	return own
}

// figures collects one value for each unit in each round of a benchmark.
type figures map[string][]float64

func (f figures) add(unit string, value float64) { f[unit] = append(f[unit], value) }

func (f figures) median(unit string) float64 {
	return slices.Sorted(slices.Values(f[unit]))[len(f[unit])/2]
}

func (f figures) report(b *testing.B) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	for unit := range f {
		b.ReportMetric(f.median(unit), unit)
	}
}

func wallTime(b *testing.B, words []string) time.Duration {
	b.Helper()
	began := time.Now()
	if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		b.Fatalf("%q: %v\n%s", words, err, output)
	}
	return time.Since(began)
}
