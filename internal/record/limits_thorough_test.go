//go:build thorough

package record

import (
	"fmt"
	"strings"
	"testing"
)

func numberedUsages(count int) string {
	var text []byte
	for id := range count {
		text = fmt.Appendf(text, `,{"id":%d}`, id)
	}
	return string(text[1:])
}

func TestAFileThatFillsTheReadersMemoryIsRefused(t *testing.T) {
	wantRefused(t, map[string]refusal{
		"stacks":       {nil, numbered(`{"frame":{"id":%d}}`), errNames},
		"files":        {nil, numbered(`{"file":{"id":%d,"path":"` + strings.Repeat("x", 100) + `"}}`), errNames},
		"wide samples": {nil, numbered(`{"sample":{"t":%d,"processes":[` + numberedUsages(250_000) + `]}}`), errHeld},
	})
}

func TestTheWriterStopsWritingStacksAtTheLimit(t *testing.T) {
	const frames = maxNames / largeWeight
	r := written(t, func(w *Writer) {
		w.Add(Line{Header: &Header{Format: Format}})
		for id := range StackID(frames) {
			w.Add(Line{Frame: &Frame{ID: id}})
		}
		w.Add(Line{End: &End{}})
	})
	if r.End == nil || len(r.Frames) == frames {
		t.Errorf("%d frames, and the end %v", len(r.Frames), r.End)
	}
}
