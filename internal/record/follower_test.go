package record

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
)

func TestAFollowerReadsWhatReadDoesWhereverTheFileIsCut(t *testing.T) {
	var file bytes.Buffer
	w := NewWriter(&file)
	for _, line := range []Line{
		{Header: &Header{Format: Format, Attached: &Attachment{Age: 7}}}, {Sample: &Sample{Time: 1}}, {Tick: &Tick{Time: 2}},
		{Sample: &Sample{Time: 3}}, {Departure: &Departure{Time: 4, JobRuns: true}},
	} {
		w.Add(line)
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
	}
	whole, err := ReadWithin(bytes.NewReader(file.Bytes()), Lean)
	if err != nil || !whole.IsComplete() || whole.Duration() != 4 {
		t.Fatalf("got %+v, %v", whole, err)
	}
	var growing bytes.Buffer
	follower := Follow(&growing)
	for _, next := range file.Bytes() {
		growing.WriteByte(next)
		if err := follower.CatchUp(); err != nil {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(follower.Recording, whole) {
		t.Errorf("followed %+v, want %+v", follower.Recording, whole)
	}
}

func TestAFollowerRefusesAnotherKindOfFile(t *testing.T) {
	if err := Follow(strings.NewReader("text")).CatchUp(); !errors.Is(err, ErrNotRecording) {
		t.Errorf("got %v", err)
	}
}
