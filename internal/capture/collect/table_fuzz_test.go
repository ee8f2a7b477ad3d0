package collect

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/app/load"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/procfs"
	"whymem/probe"
	"whymem/test/harness"
)

func need[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// part is a stretch of a table that is not all zeros.
type part struct {
	offset int64
	bytes  []byte
}

// specimen is a real job that has come to rest, and a copy of its table.
type specimen struct {
	pid   int
	size  int64
	parts []part
}

func newSpecimen(f *testing.F) specimen {
	tables := need(probeipc.Listen())
	defer tables.Close()
	job := exec.Command(harness.Python(f), harness.Testdata("fills_table.py"))
	job.Env = probe.Environment(os.Environ(), need(probe.Install()), tables.Name)
	input := need(job.StdinPipe())
	proc := procfs.New("/proc")
	defer proc.Close()
	c := New(Options{Clock: clock.System(), Proc: proc, Tables: tables, Out: record.NewWriter(io.Discard), MaxPause: time.Minute})
	running := harness.Start(f, job)
	running.Await("filled")
	pid := job.Process.Pid
	harness.WaitFor(f, "the request for a census", func() bool { c.RequestCensus(pid); return c.heap.CensusIsBusy() })
	harness.WaitFor(f, "the census", func() bool { return !c.AwaitsCensus(pid) })
	need(input.Write([]byte("\n")))
	defer func() { _ = c.End(0, 0) }()
	for _, link := range need(filepath.Glob("/proc/self/fd/*")) {
		if target, _ := os.Readlink(link); strings.Contains(target, "whymem-table") {
			whole := need(os.ReadFile(link))
			return specimen{pid, int64(len(whole)), partsOf(whole)}
		}
	}
	f.Fatal("the job's table is not open")
	return specimen{}
}

func partsOf(whole []byte) (parts []part) {
	const step = 256
	for at, end := 0, -1; at+step <= len(whole); at += step {
		if chunk := whole[at : at+step]; len(bytes.Trim(chunk, "\x00")) > 0 {
			if at != end {
				parts = append(parts, part{offset: int64(at)})
			}
			parts[len(parts)-1].bytes, end = append(parts[len(parts)-1].bytes, chunk...), at+step
		}
	}
	return parts
}

// copyTable returns a table, as it comes from the listener, and the file to change it by.
func (s specimen) copyTable(t *testing.T) (*probeipc.Table, *os.File) {
	file := os.NewFile(uintptr(need(unix.MemfdCreate("copy", unix.MFD_CLOEXEC))), "copy")
	t.Cleanup(func() { file.Close() })
	_ = file.Truncate(s.size)
	for _, p := range s.parts {
		need(file.WriteAt(p.bytes, p.offset))
	}
	tables := need(probeipc.Listen())
	defer tables.Close()
	socket := need(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(socket)
	need(0, unix.Connect(socket, &unix.SockaddrUnix{Name: "@" + tables.Name}))
	need(0, unix.Sendmsg(socket, []byte{0}, unix.UnixRights(int(file.Fd())), nil, 0))
	arrived := tables.Accept()[0]
	arrived.PID = s.pid
	return arrived, file
}

// editBytes is the size of one edit: what to do, in which part, two bytes for where, and one for the value.
const editBytes = 5

var oddWords = []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 63, 64, 100, 4096, 65535, 1 << 20, math.MaxInt32, math.MaxUint32, 1 << 40, 1 << 48, math.MaxInt64, 1 << 63, math.MaxUint64}

func (s specimen) edit(file *os.File, edit []byte) {
	// The header is small and decides the most, so it gets a quarter of the edits.
	p, where := s.parts[int(edit[1]/4)%len(s.parts)], int(binary.LittleEndian.Uint16(edit[2:]))
	if edit[1]%4 == 0 {
		p = part{8, s.parts[0].bytes[8:binary.Size(probeipc.Header{})]}
	}
	at, word := p.offset+int64(where*4%len(p.bytes)), binary.LittleEndian.AppendUint64(nil, oddWords[int(edit[4])%len(oddWords)])
	switch choice := edit[0] % 64; {
	case choice == 0:
		_ = file.Truncate(at)
	case choice == 1:
		_ = file.Truncate(s.size)
	case choice < 8: // the same field of many entries
		for end := p.offset + int64(len(p.bytes)); at < end; at += int64(choice) * 8 {
			need(file.WriteAt(word[:4<<(edit[4]>>7)], at))
		}
	case choice < 32:
		need(file.WriteAt(word, at&^7))
	default:
		need(file.WriteAt(word[:4], at))
	}
}

// interrupted is a file of /proc that lets the table change at each read, and so in the middle of a tick.
type interrupted struct {
	procfs.File
	change func()
}

func (f interrupted) ReadAt(buffer []byte, offset int64) (int, error) {
	f.change()
	return f.File.ReadAt(buffer, offset)
}

// FuzzACorruptTable changes a real job's table before and while the collector reads it. Whatever it says, the recording
// must be sound.
func FuzzACorruptTable(f *testing.F) {
	job, random := newSpecimen(f), rand.NewChaCha8([32]byte{})
	f.Add([]byte{}, []byte{})
	for i := range 24 {
		edits := make([]byte, 2*editBytes<<(i%6))
		need(random.Read(edits))
		f.Add(edits[:len(edits)/2], edits[len(edits)/2:])
	}
	f.Fuzz(func(t *testing.T, before, during []byte) {
		arrived, file := job.copyTable(t)
		isSound := len(before)+len(during) == 0
		proc := procfs.New("/proc")
		defer proc.Close()
		var changes [][]byte
		change := func() {
			if len(changes) > 0 && len(changes[0]) == editBytes {
				job.edit(file, changes[0])
				changes = changes[1:]
			}
		}
		proc.Open = func(path string) (procfs.File, error) {
			opened, err := procfs.OpenFile(path)
			return interrupted{opened, change}, err
		}
		var out bytes.Buffer
		c := New(Options{Clock: clock.System(), Proc: proc, Out: record.NewWriter(&out), MaxPause: time.Second})
		need(0, c.Begin(record.Header{}, job.pid))
		handle := proc.Process(job.pid)
		c.tree.Add(handle, need(handle.Stat()), nil)
		c.updateTree()
		c.attach(arrived)
		for edit := range slices.Chunk(before[:len(before)/editBytes*editBytes], editBytes) {
			job.edit(file, edit)
		}
		changes = slices.Collect(slices.Chunk(during, editBytes))
		for range 2 {
			readEverything(c, c.heap.ByPID(job.pid))
		}
		need(0, c.End(0, 0))
		recording := need(record.Read(&out))
		if _, err := json.Marshal(load.Report(recording, diagnose.Liveness{})); err != nil || recording.Damaged > 0 || recording.End == nil {
			t.Errorf("%d damaged bytes, the end %v, %v", recording.Damaged, recording.End, err)
		}
		if isSound && (len(recording.Censuses) == 0 || len(recording.Censuses[0].Held) == 0 || recording.Refusal == nil) {
			t.Errorf("the table as it was gave the censuses %+v and the refusal %v", recording.Censuses, recording.Refusal)
		}
	})
}

// readEverything does what the budgets and the job's quiet would put off.
func readEverything(c *Collector, p *process) {
	c.heap.Read(p)
	c.heap.PlanCensus()
	c.RequestCensus(p.PID)
	for _, task := range c.tasks {
		task.drift(p)
		task.run(p)
	}
	c.heap.BlameFreed(p)
	c.gpu.ReadTorch(p.Process)
	// Live tensors that rise steadily have their survivors listed.
	var times, floor []float64
	for at := range 100 {
		times, floor = append(times, float64(at)), append(floor, float64(at)*8*harness.MiB)
	}
	c.tree.Now += 100
	c.heap.ReadTensors(p, times, floor)
	for node := range p.Table.AbovePresent() {
		p.Stack(node)
	}
	need(0, c.WriteOut())
}
