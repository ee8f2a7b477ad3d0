package ranks_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/test/harness"
)

// anHour is the lines after the header of a trainer with eight workers, sampled as the collector would.
func anHour(leaks bool) []byte {
	const processes, sites, depth = 9, 60, 12
	var body bytes.Buffer
	out, random := record.NewWriter(&body), rand.New(rand.NewPCG(1, 2))
	for id := 1; id <= sites*depth; id++ {
		frame := record.Frame{ID: record.StackID(id), File: fmt.Sprint("/env/site-packages/torch/m", id%40, ".py"), Line: id, Function: "forward"}
		if frame.Parent = frame.ID - 1; id%depth == 1 {
			frame.Parent, frame.File = 0, "/src/train.py"
		}
		out.Add(record.Line{Frame: &frame})
	}
	for id := 1; id <= processes; id++ {
		out.Add(record.Line{Process: &record.Process{ID: id, PID: 100 + id, Parent: min(id-1, 1), Command: []string{"python", "train.py"}, Probed: true}})
	}
	flushed := 0.0
	for now, next := 0.1, 0.0; now < 3600; now += min(max(now/150, 0.1), 1) {
		if now < next {
			out.Add(record.Line{Tick: &record.Tick{Time: float64(int(now*1000)) / 1000, RSS: 9 * units.GiB}})
		} else {
			next = now + now/300
			sample := record.Sample{Time: float64(int(now*1000)) / 1000, Machine: record.Machine{Available: 100 * units.GiB}}
			for id := 1; id <= processes; id++ {
				usage := record.Usage{ID: id, Anon: units.GiB + random.Int64N(8*units.MiB), File: 200 * units.MiB, Tables: 3 * units.MiB, Faults: int64(now * 900), Threads: 4}
				for range 4 {
					source := record.Source{Kind: record.Malloc, Stack: record.StackID((2 + random.IntN(sites-1)) * depth)}
					usage.Heap = append(usage.Heap, record.Amount{Source: source, Bytes: random.Int64N(units.MiB)})
				}
				if kept := int64(now * units.MiB); leaks && id == 1 {
					usage.Anon, usage.Heap = usage.Anon+kept, append(usage.Heap, record.Amount{Source: record.Source{Kind: record.Malloc, Stack: depth}, Bytes: kept})
				}
				sample.Processes = append(sample.Processes, usage)
			}
			out.Add(record.Line{Sample: &sample})
		}
		if now-flushed >= 0.9 {
			flushed, _ = now, out.Flush()
		}
	}
	out.Add(record.Line{End: &record.End{Time: 3600}})
	_ = out.Flush()
	return body.Bytes()
}

func writeRanks(t testing.TB, size int) string {
	folder, bodies := t.TempDir(), map[bool][]byte{false: anHour(false), true: anHour(true)}
	for rank := range size {
		var file bytes.Buffer
		out := record.NewWriter(&file)
		out.Add(record.Line{Header: &record.Header{
			Format: record.Format, Started: time.Unix(1e9, 0), Host: fmt.Sprint("n", rank/8),
			Limits:      []limit.Limit{{Kind: limit.Slurm, Bytes: 200 * units.GiB, Counts: limit.SummedRSS}},
			Environment: map[string]string{"RANK": fmt.Sprint(rank), "WORLD_SIZE": fmt.Sprint(size)},
		}})
		_ = out.Flush()
		file.Write(bodies[rank == size-3])
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprint(rank, ".wm")), file.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestRanksOnManyHosts(t *testing.T) {
	harness.WantText(t, harness.Whymem(t, "", "report", writeRanks(t, 24)).Stdout, "rank 21 on n2 differs", "ranks 0-20, 22-23: healthy", "n2: its 8 ranks took")
}

// BenchmarkMerge reports the time and the memory that 1,024 recordings of an hour take to merge.
func BenchmarkMerge(b *testing.B) {
	folder := writeRanks(b, 1024)
	for b.Loop() {
		command := harness.Command("", "report", folder)
		if verdict, err := command.Output(); err != nil || !bytes.Contains(verdict, []byte("rank 1021 on n127 differs")) {
			b.Fatal(err, string(verdict))
		}
		b.ReportMetric(float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/units.KiB, "peak-MiB")
		b.ReportMetric((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), "cpu-s")
	}
}
