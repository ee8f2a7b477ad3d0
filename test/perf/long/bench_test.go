package long_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"

	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/test/harness"
	"whymem/test/perf/long"
)

func eachJob(b *testing.B, measure func(*testing.B, long.Job)) {
	b.Run("17-hours", func(b *testing.B) { measure(b, leakingNight) })
	b.Run("week", func(b *testing.B) { measure(b, leakingWeek) })
	b.Run("month", func(b *testing.B) { measure(b, long.Training{Seconds: 30 * 24 * long.Hour, Epoch: epoch, Leak: leak}) })
	b.Run("100000-processes", func(b *testing.B) { measure(b, largeBuild) })
}

// forgetOwnPeak must come before a child is started, since the kernel counts our peak as the child's.
func forgetOwnPeak(b *testing.B) {
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Fatal(err)
	}
}

func reportCost(b *testing.B, ended *exec.Cmd) {
	b.ReportMetric(float64(ended.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/units.KiB, "peak-MiB")
	b.ReportMetric((ended.ProcessState.UserTime() + ended.ProcessState.SystemTime()).Seconds(), "cpu-s")
}

// BenchmarkReport gives a recording's size, and what `whymem report` takes for it.
func BenchmarkReport(b *testing.B) {
	eachJob(b, func(b *testing.B, job long.Job) {
		path, _ := write(b, job)
		info, err := os.Stat(path)
		if err != nil {
			b.Fatal(err)
		}
		forgetOwnPeak(b)
		for b.Loop() {
			command := harness.Command("", "report", path)
			if verdict, err := command.CombinedOutput(); err != nil {
				b.Fatal(err, string(verdict))
			}
			reportCost(b, command)
			b.ReportMetric(float64(info.Size())/1e6, "file-MB")
		}
	})
}

// BenchmarkRecorder gives the peak of a real `whymem run` that keeps a verdict current, and prints one at its end. Its job
// only waits, while the long job's lines are added to its recording.
func BenchmarkRecorder(b *testing.B) {
	eachJob(b, func(b *testing.B, job long.Job) {
		for b.Loop() {
			folder := b.TempDir()
			path, message := filepath.Join(folder, "job.wm"), filepath.Join(folder, "message")
			harness.Must(b, os.WriteFile(message, nil, 0o600))
			command := harness.Command(folder, "run", "-o", path, "--termination-log", message, "--", "cat")
			input, err := command.StdinPipe()
			harness.Must(b, err)
			forgetOwnPeak(b)
			run := harness.Start(b, command)
			harness.WaitFor(b, "the first sample", func() bool {
				recording, err := record.Open(path)
				return err == nil && len(recording.Samples) > 0
			})
			appendWhole(b, path, job)
			harness.WaitFor(b, "the long job's verdict", func() bool {
				verdict, _ := os.ReadFile(message)
				return bytes.Contains(verdict, []byte("GiB")) && (bytes.Contains(verdict, []byte("healthy")) || bytes.Contains(verdict, []byte(long.LeakHolder)))
			})
			harness.Must(b, input.Close())
			if result := run.Wait(); !strings.Contains(result.Stderr, "GiB") {
				b.Fatalf("no verdict: %+v", result)
			}
			reportCost(b, command)
		}
	})
}

// appendWhole makes one write, so that none of the recorder's falls within a frame.
func appendWhole(b *testing.B, path string, job long.Job) {
	var lines bytes.Buffer
	_, err := job.Write(&lines)
	harness.Must(b, err)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	harness.Must(b, err)
	defer file.Close()
	_, err = file.Write(lines.Bytes())
	harness.Must(b, err)
}
