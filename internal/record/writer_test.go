package record

import (
	"errors"
	"strings"
	"syscall"
	"testing"
)

type fullDisk struct{ writes int }

func (d *fullDisk) Write([]byte) (int, error) {
	d.writes++
	return 0, syscall.ENOSPC
}

// Samples list only what changed, so frames written after a lost one would mislead.
func TestWriterStopsAtItsFirstFailure(t *testing.T) {
	disk := &fullDisk{}
	w := NewWriter(disk)
	for range 3 {
		w.Add(Line{Tick: &Tick{Time: 1}})
		if err := w.Flush(); !errors.Is(err, syscall.ENOSPC) || disk.writes != 1 {
			t.Fatalf("got %v after %d writes", err, disk.writes)
		}
	}
}

func TestWriterKeepsFramesSmallEnoughToRead(t *testing.T) {
	frames := soundFrames(t)[:1]
	w := NewWriter(&frames)
	source := strings.Repeat("x", 1<<10)
	count := 2 * maxFrame / len(source)
	for id := range count {
		w.Add(Line{Frame: &Frame{ID: StackID(id + 1), Source: source}})
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	if r := mustRead(t, frames...); len(r.Frames) != count || r.Damaged != 0 || r.Truncated {
		t.Errorf("read %d of %d lines", len(r.Frames), count)
	}
}
