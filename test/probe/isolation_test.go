package probe_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/internal/capture/probeipc"
	format "whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/test/harness"
)

func TestAFaultEndsOnlyTheCensus(t *testing.T) {
	t.Parallel()
	library := compileLibrary(t, "bad_traverse.c")
	for function, want := range map[string]probeipc.CensusStatus{
		"faults": probeipc.Crashed, "aborts": probeipc.Crashed, "recurses": probeipc.Crashed,
		"loops": probeipc.Stuck, "sleeps": probeipc.Stuck, "visits_for_ever": probeipc.OutOfTime,
	} {
		t.Run(function, func(t *testing.T) {
			t.Parallel()
			job := start(t, harness.Python(t), "-X", "faulthandler", harness.Testdata("bad_type.py"), library, function)
			job.Await("ready")
			for way, bounds := range bothWays {
				if want == probeipc.OutOfTime {
					bounds.Work = time.Millisecond
				}
				if census := requestCensus(t, job.table(), bounds); census.Status != want || census.Culprit() != "library.Broken" {
					t.Errorf("in a %s: status %d in %q, want %d", way, census.Status, census.Culprit(), want)
				}
			}
			harness.WantText(t, job.finish(), "finished")
		})
	}
}

func TestAPauseEndsOnTimeWhateverTheCensusDoes(t *testing.T) {
	t.Parallel()
	job := start(t, harness.Python(t), harness.Testdata("bad_type.py"), compileLibrary(t, "bad_traverse.c"), "ignores_signals")
	job.Await("ready")
	bounds := inPause
	bounds.Pause = time.Second
	if census := requestCensus(t, job.table(), bounds); census.Status != probeipc.OutOfTime {
		t.Errorf("got %+v", census)
	}
	harness.WantText(t, job.finish(), "finished")
}

func TestASignalEndsAJobInTheMiddleOfAPause(t *testing.T) {
	t.Parallel()
	job := start(t, harness.Python(t), harness.Testdata("bad_type.py"), compileLibrary(t, "bad_traverse.c"), "ignores_signals")
	job.Await("ready")
	of, bounds := job.table(), inPause
	bounds.Pause = time.Hour
	of.RequestCensus(bounds)
	harness.WaitFor(t, "the census", func() bool { return of.Refresh() == nil && of.Header.Census.PID != 0 })
	harness.Must(t, job.Process.Process.Signal(syscall.SIGTERM))
	if result := job.Wait(); result.Signal != syscall.SIGTERM {
		t.Errorf("got %+v", result)
	}
	awaitCensusEnd(t, "the census to die with its job", int(of.Header.Census.PID))
}

// Its first thread ends early, and is a zombie all along.
func awaitCensusEnd(t *testing.T, what string, pid int) {
	t.Helper()
	census := procfs.New("/proc").Process(pid)
	defer census.Close()
	harness.WaitFor(t, what, func() bool {
		stat, err := census.Stat()
		return err != nil || stat.Ended
	})
}

func TestTheJobCannotNoticeASnapshot(t *testing.T) {
	t.Parallel()
	job := start(t, harness.Python(t), harness.Testdata("detects_snapshot.py"), compileLibrary(t, "bad_traverse.c"), "ignores_signals")
	job.Await("ready")
	of := job.table()
	of.RequestCensus(inSnapshot)
	harness.WaitFor(t, "the snapshot", func() bool { return of.Refresh() == nil && of.CensusResumed() })
	pid := int(of.Header.Census.PID)
	snapshot := procfs.New("/proc").Process(pid)
	defer snapshot.Close()

	harness.Write(t, job.Dir, "done", "")
	job.Await("signals")
	if stat, err := snapshot.Stat(); err != nil || stat.Ended || !stat.IsCensus || stat.Resident != 0 {
		t.Errorf("the snapshot must still run, and show no RSS: %+v, %v", stat, err)
	}
	if score, err := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "oom_score_adj")); string(score) != "1000\n" {
		t.Errorf("the snapshot's OOM score is %q (%v)", score, err)
	}
	job.listener.Close()
	awaitCensusEnd(t, "the snapshot to die with its recorder", pid)
	harness.WaitFor(t, "the job to wait again", func() bool { _, err := os.Stat(filepath.Join(job.Dir, "done")); return err != nil })
	harness.WantText(t, job.finish(), "pipe ended True", "socket ended True", "no child", "later signals []")
}

func censusesOf(t *testing.T, path string) []format.Census {
	t.Helper()
	recording, err := format.Open(path)
	harness.Must(t, err)
	recording.Censuses = slices.DeleteFunc(recording.Censuses, func(c format.Census) bool { return c.IsOfVariables })
	if len(recording.Censuses) == 0 {
		t.Fatal("there was no census")
	}
	return recording.Censuses
}

func wantHolder(t *testing.T, recording, prefix string) {
	t.Helper()
	finding := harness.Finding(t, harness.Report(t, recording), "python-retained")
	if finding.IsGuess || len(finding.Holders) == 0 || !strings.HasPrefix(finding.Holders[0], prefix) {
		t.Errorf("holders %q, evidence %q", finding.Holders, finding.Evidence)
	}
}

func TestAFailedCensusIsReported(t *testing.T) {
	t.Parallel()
	library := compileLibrary(t, "bad_traverse.c")
	for function, want := range map[string]string{"faults": "crashed", "sleeps": "got stuck"} {
		t.Run(function, func(t *testing.T) {
			t.Parallel()
			report := harness.Report(t, record(t, "--", harness.Python(t), harness.Testdata("bad_type.py"), library, function, "grow")())
			harness.WantText(t, strings.Join(report.Warnings, "\n"), want+" in the tp_traverse of library.Broken; the job was not affected")
			if finding := harness.Finding(t, report, "python-retained"); !finding.IsGuess || report.Census.Unfinished == 0 {
				t.Errorf("got %+v after %+v", finding, report.Census)
			}
			// The snapshot of "sleeps" lives for seconds, and has 50 MB of the job's.
			if report.Job.MostProcesses != 1 || report.PeakBytes > 175*harness.MiB {
				t.Errorf("the census was counted: %d processes, a peak of %d", report.Job.MostProcesses, report.PeakBytes)
			}
		})
	}
}

func TestASubreaperInTheJobGetsNoSnapshot(t *testing.T) {
	t.Parallel()
	recording, result := harness.Record(t, "--quiet", "--", harness.Python(t), harness.Testdata("adopts.py"))
	harness.WantText(t, result.Stdout, "reaped only the child: True")
	wantHolder(t, recording, "kept -> list[")
}

func TestACensusPausesWhereASnapshotHasHoles(t *testing.T) {
	t.Parallel()
	recording := record(t, "--", harness.Python(t), harness.Testdata("holes.py"))()
	wantHolder(t, recording, "kept -> list[")
	if warnings := harness.Report(t, recording).Warnings; len(warnings) > 0 {
		t.Errorf("got the warnings %q", warnings)
	}
}

func TestASnapshotNeedsFreeMemory(t *testing.T) {
	t.Parallel()
	job := []string{"--", harness.Python(t), harness.Testdata("sessions.py"), "grow"}
	roomy, tight := record(t, job...), record(t, append([]string{"--limit", "220M"}, job...)...)
	isBeside := func(census format.Census) bool { return census.Beside > 0 }
	if censuses := censusesOf(t, roomy()); !isBeside(censuses[0]) {
		t.Errorf("with room: %+v", censuses[0])
	}
	recording := tight()
	if censuses := censusesOf(t, recording); slices.ContainsFunc(censuses, isBeside) {
		t.Errorf("near a limit: %+v", censuses)
	}
	wantHolder(t, recording, "store (local of main)")
}

func TestAHolderSurvivesAKillDuringItsCensus(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	if result := harness.Whymem(t, folder, "run", "-q", "--", harness.Python(t), harness.Testdata("killed_in_census.py")); result.Signal != syscall.SIGKILL && result.Code != 128+int(syscall.SIGKILL) {
		t.Fatalf("got %+v", result)
	}
	census := censusesOf(t, harness.Recordings(folder)[0])[0]
	if census.Status != format.Complete || !slices.ContainsFunc(census.Links, func(link format.Link) bool { return link.Edge == "kept" }) {
		t.Errorf("got %+v", census)
	}
}

func TestACrashInTheProbeIsReported(t *testing.T) {
	t.Parallel()
	for how, isOurs := range map[string]bool{"in a collection": true, "by itself": false} {
		result := harness.Whymem(t, t.TempDir(), "run", "--remedy", "gc", "--", harness.Python(t), harness.Testdata("dies_in_finalizer.py"), how)
		said := strings.Join(strings.Fields(result.Stderr), " ")
		harness.WantText(t, said, "SIGSEGV")
		if strings.Contains(said, "whymem may be the cause: the job died while whymem was collecting garbage") != isOurs {
			t.Errorf("%s:\n%s", how, result.Stderr)
		}
	}
}
