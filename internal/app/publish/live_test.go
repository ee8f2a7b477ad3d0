package publish

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

// running writes the recording of a job that has come to some MiB of its 1 GiB, and stood there for 10 s.
func running(t *testing.T, mib int64) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "job.wm"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	w := record.NewWriter(file)
	w.Add(record.Line{Header: &record.Header{
		Format: record.Format, Limits: []limit.Limit{{Kind: limit.Cgroup, Bytes: units.GiB, Counts: limit.Unreclaimable}},
	}})
	for at := range 100 {
		w.Add(record.Line{Sample: &record.Sample{Time: float64(at) / 10, Processes: []record.Usage{{ID: 1, Anon: mib * units.MiB}}}})
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return file.Name()
}

func TestAJobAtItsLimitLeavesNoMessageThatCallsItHealthy(t *testing.T) {
	for mib, want := range map[int64]string{300: "whymem: healthy", 1010: "most likely killed for it"} {
		path := filepath.Join(t.TempDir(), "termination-log")
		_ = os.WriteFile(path, nil, 0o600)
		message, err := OpenMessage(path)
		if err != nil {
			t.Fatal(err)
		}
		Start(running(t, mib), []Sink{message}, t.Errorf).Close()
		if text, _ := os.ReadFile(path); !strings.Contains(string(text), want) || !strings.Contains(string(text), "of the 1 GiB cgroup limit in use") {
			t.Errorf("at %d MiB, want %q in:\n%s", mib, want, text)
		}
	}
}

type faulty struct{}

func (faulty) Show(State) error { panic("a bug") }
func (faulty) Abandon()         {}

func TestAPanicEndsOnlyTheWatchAndFailsScrapes(t *testing.T) {
	server, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	var said string
	Start(running(t, 1), []Sink{server, faulty{}}, func(format string, words ...any) { said = fmt.Sprintf(format, words...) }).Close()
	if status, _ := server.response([]string{"GET", "/metrics", "HTTP/1.1"}); !strings.Contains(said, "a bug") || !strings.HasPrefix(status, "503") {
		t.Errorf("it said %q, and answers %s", said, status)
	}
}

func TestALongMessageKeepsEveryLine(t *testing.T) {
	message := clipToFit(firstPrefix + "noon\n" + strings.Repeat(strings.Repeat("長", 3000)+"\n", 23) + nextPrefix + "whymem report\n")
	if !isOurs(message) || !utf8.ValidString(message) || strings.Count(message, "\n") != 25 || len(message) < maxMessageBytes/2 {
		t.Errorf("%d bytes:\n%s", len(message), message)
	}
}
