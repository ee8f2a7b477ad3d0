package cli_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"whymem/test/harness"
)

func gzipped(t *testing.T, content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write([]byte(content))
	harness.Must(t, err)
	harness.Must(t, w.Close())
	return out.String()
}

// readCopies returns a recording as it was written, and decompressed.
func readCopies(t *testing.T, path string) (original, text string) {
	frames, err := os.ReadFile(path)
	harness.Must(t, err)
	decoder, err := zstd.NewReader(nil)
	harness.Must(t, err)
	defer decoder.Close()
	lines, err := decoder.DecodeAll(frames, nil)
	harness.Must(t, err)
	return string(frames), string(lines)
}

func TestEveryCommandReadsACopyAsItsOriginal(t *testing.T) {
	original, text := readCopies(t, filepath.Join(harness.Root(), "test/replay/testdata/audit_log.wm"))
	// Each copy has the same name in a folder of its own, since the output has the name.
	outputs := func(content string) (all []harness.Result) {
		folder := t.TempDir()
		harness.Write(t, folder, "job.wm.gz", content)
		for _, line := range []string{"report --json", "diff job.wm.gz", "size", "export --format csv", "check"} {
			all = append(all, harness.Whymem(t, folder, strings.Fields(line+" job.wm.gz")...))
		}
		return all
	}
	want := outputs(original)
	for name, content := range map[string]string{
		"gzipped": gzipped(t, original), "text": text, "gzipped text": gzipped(t, text),
		"edited": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
	} {
		for i, got := range outputs(content) {
			if got != want[i] || got.Stdout == "" {
				t.Errorf("%s: got %+v, want %+v", name, got, want[i])
			}
		}
	}
	zipped := gzipped(t, text)
	cut := harness.Write(t, t.TempDir(), "cut.wm.gz", zipped[:len(zipped)*3/4])
	harness.WantText(t, harness.Whymem(t, "", "report", cut).Stdout, "warning: ", "cut off", "ujson")
	harness.WantText(t, harness.Whymem(t, "", "top", harness.Write(t, t.TempDir(), "job.wm.gz", zipped)).Stdout, "ujson")
}

func TestAFolderOfCopiesHasEachRankOnce(t *testing.T) {
	made, sent := t.TempDir(), t.TempDir()
	for rank := range 3 {
		name := fmt.Sprintf("rank%d.wm", rank)
		command := harness.Command(made, "run", "--quiet", "-o", name, "--", "true")
		command.Env = append(command.Env, "SLURM_JOB_ID=7", "SLURM_STEP_ID=0", "SLURM_NTASKS=3", fmt.Sprint("SLURM_PROCID=", rank))
		harness.Start(t, command).Wait()
		original, text := readCopies(t, filepath.Join(made, name))
		for suffix, content := range []map[string]string{
			{"": original, ".gz": gzipped(t, original)}, {".gz": gzipped(t, original)}, {".jsonl": text, ".jsonl.gz": gzipped(t, text)},
		}[rank] {
			harness.Write(t, sent, name+suffix, content)
		}
	}
	if r := harness.Report(t, sent); len(r.Ranks) != 3 || len(r.MissingRanks) > 0 || len(r.Warnings) > 0 {
		t.Errorf("got ranks %+v, missing %v, and %q", r.Ranks, r.MissingRanks, r.Warnings)
	}
}

func TestACopyIsNeverOverwritten(t *testing.T) {
	recording := filepath.Join(harness.Root(), "test/replay/testdata/audit_log.wm")
	original, text := readCopies(t, recording)
	for name, content := range map[string]string{"sent.gz": gzipped(t, original), "sent.txt": text, "job.wm.gz": ""} {
		path := harness.Write(t, t.TempDir(), name, content)
		wantRefusal(t, harness.Whymem(t, "", "export", "--format", "csv", "-o", path, recording), 1, "never overwrites")
	}
}
