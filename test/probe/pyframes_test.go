package probe_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"whymem/internal/capture/pyframes"
	"whymem/internal/sys/procfs"
	"whymem/test/harness"
)

func TestFramesReadFromOutsideArePythonsOwn(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		job := start(t, python, harness.Testdata("waits.py"))
		var want, got []string
		harness.Must(t, json.Unmarshal([]byte(job.Await("ready")), &want))
		of := job.table()
		harness.Must(t, of.Refresh())
		process := procfs.New("/proc").Process(of.PID)
		defer process.Close()
		reader := pyframes.New(process, of.Header.Frames)
		harness.WaitFor(t, "both threads' stacks", func() bool { return len(reader.Stacks()) == 2 })
		main := reader.Stacks()[0]
		for _, frame := range main {
			got = append(got, fmt.Sprintf("%s:%d", frame.File, frame.Line))
		}
		if !slices.Equal(got, want) || main[1].Function != "größe" {
			t.Errorf("got %q in %+v, want %q", got, main, want)
		}
		job.finish()
	})
}
