// Package export_test checks each export with a real reader. It replays recordings, and runs no job.
package export_test

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func recorded(name string) string {
	return filepath.Join(harness.Root(), "test/replay/testdata", name+".wm")
}

func diagnosed(path string) *report.Report {
	return load.Report(must(record.Open(path)), diagnose.Liveness{})
}

// eachRun tries a view on every committed recording, on jobs with GPUs, and on the shortest jobs.
func eachRun(t *testing.T, check func(t *testing.T, run compare.Input)) {
	paths := must(filepath.Glob(recorded("*")))
	if len(paths) < 30 {
		t.Fatalf("only %d recordings", len(paths))
	}
	for _, path := range append(paths, withGPUs(t, 1), withGPUs(t, 4), cutShort(t, 0), cutShort(t, 1)) {
		t.Run(filepath.Base(path), func(t *testing.T) { check(t, compare.Input{Recording: path, Report: diagnosed(path)}) })
	}
}

func exported(t *testing.T, arguments ...string) string {
	t.Helper()
	result := harness.Whymem(t, "", arguments...)
	if result.Code != 0 {
		t.Fatalf("%q failed: %+v", arguments, result)
	}
	return result.Stdout
}

// edited copies a committed recording under a new name, with each line replaced by those that change returns.
func edited(t *testing.T, source, name string, change func(record.Line) []record.Line) string {
	t.Helper()
	var out bytes.Buffer
	writer := record.NewWriter(&out)
	for encoded := range bytes.Lines(harness.Unpacked(t, recorded(source))) {
		var line record.Line
		if err := json.Unmarshal(encoded, &line); err != nil {
			t.Fatal(err)
		}
		for _, changed := range change(line) {
			writer.Add(changed)
		}
	}
	if err := writer.Flush(); err != nil {
		t.Fatal(err)
	}
	return harness.Write(t, t.TempDir(), name, out.String())
}

func withHeader(t *testing.T, source, name string, change func(*record.Header)) string {
	return edited(t, source, name, func(line record.Line) []record.Line {
		if line.Header != nil {
			change(line.Header)
		}
		return []record.Line{line}
	})
}

func cutShort(t *testing.T, samples int) string {
	return edited(t, "spot_check", "short.wm", func(line record.Line) []record.Line {
		if line.Sample != nil {
			if samples--; samples < 0 {
				return nil
			}
		}
		return []record.Line{line}
	})
}

// withGPUs gives a healthy job devices of 16 GiB. On the first, its live tensors grow by 300 MiB a second.
func withGPUs(t *testing.T, count int) string {
	return edited(t, "lightning_serve_fixed", "gpus.wm", func(line record.Line) []record.Line {
		lines := []record.Line{line}
		add := func(gpu record.GPULine) { lines = append(lines, record.Line{GPU: &gpu}) }
		if line.Header != nil {
			numbering := record.Numbering{Process: 1}
			for i := range count {
				add(record.GPULine{Device: &record.Device{ID: i + 1, Index: i, Instance: record.Unknown, Name: "Tesla T4", Total: 16 * units.GiB}})
				numbering.Devices = append(numbering.Devices, i+1)
			}
			add(record.GPULine{Numbering: &numbering})
		}
		if line.Sample == nil || line.Sample.Time < 1 {
			return lines
		}
		time := line.Sample.Time + 0.01
		driver, torch := record.GPUSample{Time: time}, record.TorchSample{Time: time, Process: 1}
		for i := range count {
			live := int64(i+4) * units.GiB
			if i == 0 {
				live += int64(time * 300 * units.MiB)
			}
			reserved := (live/units.GiB + 1) * units.GiB
			held := reserved + 500*units.MiB
			driver.Devices = append(driver.Devices, record.DeviceUsage{
				ID: i + 1, Used: held + units.GiB, Processes: []record.GPUProcessUsage{{Process: 1, Bytes: held, Busy: new(true)}},
			})
			torch.Devices = append(torch.Devices, record.TorchUsage{
				Ordinal: i, Allocated: live, Reserved: reserved, PeakAllocated: live, Allocations: int64(time * 1000),
			})
		}
		add(record.GPULine{Sample: &driver})
		add(record.GPULine{Torch: &torch})
		return lines
	})
}

// withText puts some text wherever a job can: its command, paths, source, names, versions and environment.
func withText(t *testing.T, source, text string) string {
	return edited(t, source, "text.wm", func(line record.Line) []record.Line {
		switch {
		case line.Header != nil:
			header := line.Header
			header.Command, header.Remedies, header.Kernel = []string{"python", text}, []string{text}, text
			header.Environment = map[string]string{"MALLOC_CONF": text}
		case line.Process != nil:
			line.Process.Command = []string{text}
		case line.Package != nil:
			line.Package.Version = text
		case line.File != nil && line.File.Kind != record.LibraryFile:
			line.File.Path, line.File.Pattern = "/data/"+text, "/data/"+text
		case line.Frame != nil && line.Frame.IsUser():
			line.Frame.File, line.Frame.Function, line.Frame.Source = "/src/"+strings.ReplaceAll(text, "/", "")+".py", text, text
		case line.Census != nil:
			for i := range line.Census.Links {
				line.Census.Links[i].Type, line.Census.Links[i].Edge = text, text
			}
		}
		return []record.Line{line}
	})
}

const awkward = "a\"b' <script>alert(1)</script> ]]> &amp; \x1b[31m\x00\uffff\u202e\r\n=1+1 日本語"

func wantNoControls(t *testing.T, output string) {
	t.Helper()
	if at := strings.IndexAny(output, "\x1b\x00\r\u202e"); at >= 0 {
		t.Errorf("a control character came through: %.60q", output[at:])
	}
}
