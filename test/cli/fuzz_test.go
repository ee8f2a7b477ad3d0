package cli_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"whymem/internal/compare"
	"whymem/internal/diagnose"
	"whymem/internal/record"
	"whymem/internal/view/text"
	"whymem/test/harness"
)

// seedText is the lines of a real recording, of testdata/busy.py.
func seedText(f *testing.F) []byte {
	packed, err := os.ReadFile(filepath.Join("testdata", "busy.wm"))
	if err != nil {
		f.Fatal(err)
	}
	decoder, _ := zstd.NewReader(nil)
	defer decoder.Close()
	lines, err := decoder.DecodeAll(packed, nil)
	if err != nil {
		f.Fatal(err)
	}
	return lines
}

var encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))

// render takes a file through every view. It may be refused, and nothing may panic.
func render(t *testing.T, file []byte) {
	recording, err := record.Read(bytes.NewReader(file))
	if err != nil {
		return
	}
	report := diagnose.Diagnose(recording, diagnose.Liveness{})
	if verdict := text.Verdict(report, "job.wm", text.Style{}); strings.Count(verdict, "\n") >= 25 {
		t.Errorf("the verdict is too long:\n%s", verdict)
	}
	text.Full(report, text.Style{})
	text.Comparison(compare.Runs([]compare.Input{{Report: report}, {Report: report}}), text.Style{})
	if _, err := json.Marshal(report); err != nil {
		t.Error(err)
	}
}

func FuzzRecordingBytes(f *testing.F) {
	// The first lines only, since the fuzzer spends its time shrinking a large input.
	whole := encoder.EncodeAll(slices.Concat(slices.Collect(bytes.Lines(seedText(f)))[:20]...), nil)
	f.Add(whole)
	f.Add(slices.Concat(whole[:len(whole)/2], whole))
	f.Fuzz(render)
}

var (
	number    = regexp.MustCompile(`:-?[0-9][0-9.]*`)
	oddValues = strings.Fields("0 0 1 2 3 -1 7 40 0.5 1000000 99999999999 9223372036854775807 -9223372036854775808 null")
)

// FuzzRecordingLines loses lines and changes numbers, and then frames the result, so that no checksum stops it.
func FuzzRecordingLines(f *testing.F) {
	sound := slices.Collect(bytes.Lines(seedText(f)))
	for seed := range uint64(300) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		lines := slices.Clone(sound)
		for range 1 << random.IntN(8) {
			at := random.IntN(len(lines))
			numbers := number.FindAllIndex(lines[at], -1)
			switch choice := random.IntN(8); {
			case choice == 0:
				lines[at] = lines[random.IntN(len(lines))]
			case choice < 3 || len(numbers) == 0:
				clear(lines[at:min(at+1+random.IntN(10), len(lines))])
			default:
				span := numbers[random.IntN(len(numbers))]
				lines[at] = slices.Concat(lines[at][:span[0]+1], []byte(oddValues[random.IntN(len(oddValues))]), lines[at][span[1]:])
			}
		}
		if random.IntN(4) == 0 {
			lines = lines[:random.IntN(len(lines))]
		}
		render(t, encoder.EncodeAll(slices.Concat(lines...), nil))
	})
}

// The fuzzers reach only the rules that their seed does.
func TestFuzzSeedHasManyCauses(t *testing.T) {
	report := harness.Report(t, harness.Testdata("busy.wm"))
	for _, cause := range strings.Fields("python-retained gc-cycles thread-leak process-leak shared-memory file-cache") {
		harness.Finding(t, report, cause)
	}
}
