package browser_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	weekSamples, weekSeconds = 20_000, 7 * 24 * 3600
	workers, workerSamples   = 8, 40 // so 4,000 come and go
	weekStacks, stackDepth   = 400, 20
	spikeAt, spikeBytes      = 12_345, 300 * units.GiB
)

// writeWeek makes up a noisy week of training that leaks from many stacks, with one sample far above the rest.
func writeWeek(t *testing.T) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "week.wm"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	w, random := record.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	command := []string{"python", "train.py"}
	w.Add(record.Line{Header: &record.Header{
		Format: record.Format, Command: command, Started: time.Unix(1_700_000_000, 0),
		Limits: []limit.Limit{{Kind: limit.Slurm, Bytes: 512 * units.GiB, Counts: limit.Unreclaimable}},
	}})
	for id := 1; id <= weekStacks*stackDepth; id++ {
		frame := record.Frame{
			ID: record.StackID(id), Parent: record.StackID(id - 1), Line: id, Source: "hidden = self.layers[depth](hidden, mask=mask)",
			File: "/env/lib/python3.12/site-packages/models/transformer/attention.py", Function: fmt.Sprint("Attention.forward", id),
		}
		if id%stackDepth == 1 {
			frame.Parent, frame.File, frame.Line, frame.Function = 0, "/src/train.py", 1+id/stackDepth%8, "main"
		}
		w.Add(record.Line{Frame: &frame})
	}
	w.Add(record.Line{Process: &record.Process{ID: 1, PID: 100, Command: command, Probed: true, Allocator: "glibc"}})
	noisy := func(bytes int64) int64 { return bytes + random.Int64N(bytes/4) }
	var leaked [weekStacks]int64
	var live int64
	for at := range weekSamples {
		stack, more := at%weekStacks, noisy(4*units.MiB)
		leaked[stack], live = leaked[stack]+more, live+more
		source := record.Source{Kind: record.Malloc, Stack: record.StackID((stack + 1) * stackDepth)}
		parent := record.Usage{
			ID: 1, Anon: live + noisy(20*units.GiB), File: noisy(units.GiB), Shmem: noisy(units.GiB), Tables: noisy(90 * units.MiB),
			Steps: int64(at) * 100, Burst: noisy(2 * units.GiB), Heap: []record.Amount{{Source: source, Bytes: leaked[stack]}},
		}
		if at == spikeAt {
			parent.Anon += spikeBytes
		}
		sample := record.Sample{Time: float64(at) * weekSeconds / weekSamples, Processes: []record.Usage{parent}}
		sample.Charged = noisy(parent.Anon)
		for worker := range workers {
			id := 2 + at/workerSamples*workers + worker
			if at%workerSamples == 0 {
				w.Add(record.Line{Process: &record.Process{ID: id, PID: 100 + id, Parent: 1, Command: command, Forked: true, Origin: 1}})
			}
			sample.Processes = append(sample.Processes, record.Usage{ID: id, Anon: noisy(2 * units.GiB), File: noisy(units.GiB)})
		}
		w.Add(record.Line{Sample: &sample})
	}
	w.Add(record.Line{End: &record.End{Time: weekSeconds}})
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return file.Name()
}

// week must stay small and keep its peak.
func week(browser context.Context, t *testing.T) {
	const largest = 3_000_000
	page := render(t, writeWeek(t))
	size := len(read(t, page))
	if t.Logf("the page takes %d bytes", size); size > largest {
		t.Errorf("that is over %d", largest)
	}
	tab := newTab(browser, t)
	tab.load(page)
	tab.inspect()
	tab.wantText("#processes", "4,001 processes")
	tab.wantText(".moment", "At the peak, 4 d 7 h 42 min")
	if drawn := evaluate[int64](tab, `Math.max(...data.charts[0].total)`); drawn*units.KiB < spikeBytes {
		t.Errorf("the chart's highest sample is %s", units.Bytes(drawn*units.KiB))
	}
}
