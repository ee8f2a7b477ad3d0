package record

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
)

// frameList keeps each write apart.
type frameList [][]byte

func (f *frameList) Write(frame []byte) (int, error) {
	*f = append(*f, slices.Clone(frame))
	return len(frame), nil
}

const sampleCount = 4

// soundFrames is a header, samples at 1 to 4 s, and an end, each in its own frame.
func soundFrames(t *testing.T) (frames frameList) {
	t.Helper()
	lines := []Line{{Header: &Header{Format: Format, Command: []string{"python", "train.py"}}}}
	for n := 1; n <= sampleCount; n++ {
		lines = append(lines, Line{Sample: &Sample{Time: float64(n), Processes: []Usage{{ID: 1, Anon: int64(n) << 20}}}})
	}
	w := NewWriter(&frames)
	for _, line := range append(lines, Line{End: &End{Time: 5, Code: 3}}) {
		w.Add(line)
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
	}
	return frames
}

func framed(text string) []byte {
	encoder, _ := zstd.NewWriter(nil)
	return encoder.EncodeAll([]byte(text), nil)
}

func read(parts ...[]byte) (*Recording, error) { return Read(bytes.NewReader(slices.Concat(parts...))) }

func mustRead(t *testing.T, parts ...[]byte) *Recording {
	t.Helper()
	r, err := read(parts...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestReadsWhatWasWritten(t *testing.T) {
	r := mustRead(t, soundFrames(t)...)
	if r.Header.Command[1] != "train.py" || len(r.Samples) != sampleCount || r.Samples[2].Processes[0].Anon != 3<<20 ||
		r.End.Code != 3 || r.Duration() != 5 || r.Damaged != 0 || r.Truncated {
		t.Errorf("got %+v", r)
	}
}

func TestCutAtEveryByte(t *testing.T) {
	frames := soundFrames(t)
	for whole, frame := range frames {
		for kept := range len(frame) {
			r, err := read(slices.Concat(frames[:whole]...), frame[:kept])
			switch {
			case whole == 0 && (err == nil || kept >= len(frameMagic) && !strings.Contains(err.Error(), "cut off")):
				t.Fatalf("%d bytes of the header: got %v", kept, err)
			case whole > 0 && (err != nil || len(r.Samples) != whole-1 || r.End != nil || r.Truncated != (kept > 0) || r.Damaged != 0):
				t.Fatalf("%d frames and %d bytes: got %+v, %v", whole, kept, r, err)
			}
		}
	}
}

func TestDamageAtEveryByteCostsOneFrame(t *testing.T) {
	frames := soundFrames(t)
	sound := mustRead(t, frames...)
	for hit, frame := range frames {
		without := mustRead(t, slices.Delete(slices.Clone(frames), hit, hit+1)...)
		for at := range frame {
			for bit := range 8 {
				frame[at] ^= 1 << bit
				r := mustRead(t, frames...)
				frame[at] ^= 1 << bit
				noticed := r.Damaged > 0 || r.Truncated
				r.Damaged, r.Truncated = 0, false
				// Some bits of a frame's header, such as those of the window's size, change nothing.
				if !cmp.Equal(r, sound) && (!noticed || !cmp.Equal(r, without)) {
					t.Fatalf("frame %d, byte %d, bit %d: noticed %v\n%s", hit, at, bit, noticed, cmp.Diff(without, r))
				}
			}
		}
	}
}

// A machine that loses power can leave zeros where the last writes were to go.
func TestZeroFilledTail(t *testing.T) {
	frames := soundFrames(t)
	for _, kept := range []int{0, 3, 12} {
		r := mustRead(t, slices.Concat(frames[:3]...), frames[3][:kept], make([]byte, 8192))
		if len(r.Samples) != 2 || !r.Truncated {
			t.Errorf("after %d bytes of a frame: got %+v", kept, r)
		}
	}
}

func TestUnknownKindsAndFieldsAreSkipped(t *testing.T) {
	r := mustRead(t, framed(`{"header":{"format":1,"moon":"full"}}
{"weather":{"t":9,"wind":[1,2]}}
{"sample":{"t":1,"processes":[{"id":1,"anon":5,"huge":7}],"gpus":[{}]}}
`))
	if len(r.Samples) != 1 || r.Samples[0].Processes[0].Anon != 5 || r.Damaged != 0 || r.Duration() != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestALineThatMakesNoSenseIsDamage(t *testing.T) {
	const bad = `{"sample":{"t":"soon"}}` + "\n"
	if r := mustRead(t, soundFrames(t)[0], framed(bad+`{"sample":{"t":2}}`)); len(r.Samples) != 1 || r.Damaged != int64(len(bad)) {
		t.Errorf("got %+v", r)
	}
}

func TestRefusals(t *testing.T) {
	sound := slices.Concat(soundFrames(t)...)
	for name, c := range map[string]struct {
		content []byte
		says    string
	}{
		"empty":             {nil, "is empty"},
		"text":              {[]byte("hello\n"), "is not a whymem recording"},
		"zeros":             {make([]byte, 1<<20), "is not a whymem recording"},
		"other zstd":        {framed("hello\n"), "is not a whymem recording"},
		"other JSON":        {framed(`{"text":"hello"}` + "\n"), "is not a whymem recording"},
		"large other zstd":  {framed(strings.Repeat("hello\n", maxFrame/5)), "is not a whymem recording"},
		"zstd inside":       {slices.Concat([]byte("PAR1"), framed("hello\n")), "is not a whymem recording"},
		"newer":             {framed(`{"header":{"format":2}}`), "has format 2, and this whymem reads up to 1; upgrade"},
		"newer and unalike": {framed(`{"header":{"command":7,"format":2}}`), "has format 2"},
		"two joined":        {slices.Concat(sound, sound), "more than one recording"},
	} {
		if _, err := read(c.content); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %q", name, err, c.says)
		}
	}
}

func TestAFailingDiskIsNotBlamedOnTheFile(t *testing.T) {
	for _, readable := range [][]byte{nil, slices.Concat(soundFrames(t)[0], make([]byte, longestLostStart))} {
		if _, err := Read(io.MultiReader(bytes.NewReader(readable), iotest.ErrReader(syscall.EIO))); !errors.Is(err, syscall.EIO) {
			t.Errorf("after %d bytes: got %v", len(readable), err)
		}
	}
}
