// Package size tests whymem size against real runs.
package size

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"whymem/internal/analysis/sizing"
	"whymem/internal/units"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// tolerance is how far a prediction may be from the peak that is then measured.
const tolerance = 0.15

func size(t *testing.T, arguments ...string) (answer sizing.Answer) {
	t.Helper()
	harness.Decode(t, harness.Whymem(t, "", append([]string{"size", "--json"}, arguments...)...), &answer)
	return answer
}

func record(t *testing.T, command ...string) string {
	t.Helper()
	recording, _ := harness.Record(t, append([]string{"--quiet", "--"}, command...)...)
	return recording
}

func expectNear(t *testing.T, what string, got, want int64, share float64) {
	t.Helper()
	miss := float64(got)/float64(want) - 1
	t.Logf("%s: %s against %s, %+.1f%%", what, units.Bytes(got), units.Bytes(want), 100*miss)
	if !(math.Abs(miss) <= share) {
		t.Errorf("%s is off by more than %.0f%%", what, 100*share)
	}
}

// expectEight runs a job with two, four and eight workers, and predicts the last from the others.
func expectEight(t *testing.T, command ...string) {
	var recordings []string
	for _, workers := range []int{2, 4, 8} {
		recording := record(t, append(command, strconv.Itoa(workers))...)
		if found := size(t, recording).Workers; found != workers {
			t.Fatalf("found %d workers of %d", found, workers)
		}
		recordings = append(recordings, recording)
	}
	two, four, eight := recordings[0], recordings[1], recordings[2]
	report := harness.Report(t, eight)
	for enforcer, peak := range map[string]int64{
		"real": report.PeakBytes, "rss": report.PeakRSSBytes,
		"cgroup":    size(t, "--enforcer", "cgroup", eight).Runs[0].PeakBytes,
		"anonymous": size(t, "--enforcer", "anonymous", eight).Runs[0].PeakBytes,
	} {
		fitted := size(t, "--enforcer", enforcer, "--workers", "8", two, four)
		expectNear(t, enforcer, fitted.ExpectedBytes, peak, tolerance)
		if alone := size(t, "--enforcer", enforcer, "--workers", "8", four); min(fitted.RequestBytes, alone.RequestBytes) < peak {
			t.Errorf("%s: a peak of %d is above the request, %d from two runs and %d from one", enforcer, peak, fitted.RequestBytes, alone.RequestBytes)
		}
	}
	if asked, used := size(t, "--workers", "8", two, four).Shm.RequestBytes, size(t, eight).Shm.ExpectedBytes; used == 0 || asked < used {
		t.Errorf("asked for %d of /dev/shm, and used %d", asked, used)
	}
}

func TestTwoAndFourWorkersPredictEight(t *testing.T) {
	for _, method := range []string{"fork", "spawn"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			expectEight(t, harness.Python(t), harness.Testdata("pool.py"), method)
		})
	}
}

func TestCaseTwoAndFourWorkersOfADataLoaderPredictEight(t *testing.T) {
	expectEight(t, harness.CasesPython(t), harness.Testdata("loader.py"))
}

func TestHelpersAndWrappersAreNotWorkers(t *testing.T) {
	t.Parallel()
	for method, workers := range map[string]int{"forkserver": 3, "fork": 0} {
		wrapped := record(t, "sh", "-c", `"$@"; exit`, "sh", harness.Python(t), harness.Testdata("pool.py"), method, strconv.Itoa(workers))
		if answer := size(t, wrapped); answer.Workers != workers {
			t.Errorf("%s: found %d workers of %d", method, answer.Workers, workers)
		}
	}
}

func TestALeakInWorkersGrowsWithTheirNumberAndTheHours(t *testing.T) {
	t.Parallel()
	// The job leaks by the clock, so that a busy machine does not change its rate.
	const perHour = 10 * units.MiB * 3600
	recording := record(t, harness.Python(t), harness.Testdata("pool.py"), "fork", "2", "10")
	answer := size(t, "--workers", "8", "--hours", "2", recording)
	expectNear(t, "growth in a worker", answer.WorkerBytesPerHour, perHour, 2*tolerance)
	expectNear(t, "peak", answer.ExpectedBytes, 8*2*perHour, 2*tolerance)
	printed := harness.Whymem(t, "", "size", "--limit", "2G", recording).Stdout
	for _, want := range []string{"--mem=", "limits.memory: ", "--shm-size=", "2 GiB affords", "2 workers from pool.py:", "give --hours"} {
		if !strings.Contains(printed, want) {
			t.Errorf("no %q in:\n%s", want, printed)
		}
	}
}

func TestAMappedFileStopsAtItsSize(t *testing.T) {
	t.Parallel()
	const fileBytes = 512 * units.MiB
	data := harness.Write(t, harness.DiskDir(t), "data.bin", "")
	if err := os.Truncate(data, fileBytes); err != nil {
		t.Fatal(err)
	}
	recording := record(t, harness.Python(t), harness.Testdata("reader.py"), data)
	expectNear(t, "peak", size(t, "--enforcer", "rss", "--hours", "10", recording).ExpectedBytes, fileBytes, tolerance)
	if answer := size(t, "--enforcer", "cgroup", "--hours", "10", recording); answer.ExpectedBytes > fileBytes/8 {
		t.Errorf("a cgroup does not count clean pages: %+v", answer.Estimate)
	}
	if err := os.Remove(data); err != nil {
		t.Fatal(err)
	}
	if answer := size(t, "--enforcer", "rss", "--hours", "10", recording); !answer.IsLowerBound {
		t.Errorf("the file's size is not known: %+v", answer)
	}
}

func TestRanksOfANodeAreSummed(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	var tasks []*harness.Process
	for rank := range 2 {
		command := harness.Command(folder, "run", "--quiet", "-o", folder, "--", harness.Python(t), harness.Testdata("pool.py"), "fork", "2")
		command.Env = append(command.Env, "SLURM_JOB_ID=7", "SLURM_STEP_ID=0", "SLURM_NTASKS=2", "SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID="+strconv.Itoa(rank))
		tasks = append(tasks, harness.Start(t, command))
	}
	for _, task := range tasks {
		task.Wait()
	}
	recordings, _ := filepath.Glob(filepath.Join(folder, "*.wm"))
	var sum int64
	for _, recording := range recordings {
		sum += harness.Report(t, recording).PeakBytes
	}
	answer := size(t, "--enforcer", "real", folder)
	if len(answer.Runs) != 1 || answer.Runs[0].Ranks != 2 || answer.Workers != 2 {
		t.Errorf("not one node of two ranks with two workers each: %+v", answer.Runs)
	}
	expectNear(t, "peak", answer.ExpectedBytes, sum, tolerance)
	if alone := size(t, recordings[0]); !strings.Contains(strings.Join(alone.NotSeen, "\n"), "1 of the job's 2 ranks") {
		t.Errorf("no word of the missing rank in %q", alone.NotSeen)
	}
}

func TestTheEnforcerAndTheLimitAreThoseRecorded(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	command := harness.Command(folder, "run", "--quiet", "-o", "job.wm", "--", harness.Python(t), harness.Testdata("pool.py"), "fork", "2")
	conf := harness.Write(t, folder, "slurm.conf", "JobAcctGatherType=jobacct_gather/linux\n")
	// No cgroup that the tests may run in is near this size, and so none is taken for Slurm's.
	command.Env = append(command.Env, "SLURM_JOB_ID=7", "SLURM_MEM_PER_NODE=700", "SLURM_CONF="+conf)
	harness.Start(t, command).Wait()
	recording := filepath.Join(folder, "job.wm")
	answer, peak := size(t, recording), harness.Report(t, recording).PeakRSSBytes
	if answer.Enforcer != sizing.RSS || answer.ExpectedBytes != peak || *answer.LimitBytes != 700*units.MiB {
		t.Fatalf("not by summed RSS, whose peak was %d: %+v", peak, answer)
	}
	most := record(t, harness.Python(t), harness.Testdata("pool.py"), "fork", strconv.Itoa(*answer.Affords))
	if used := harness.Report(t, most).PeakRSSBytes; *answer.Affords < 2 || used > *answer.LimitBytes {
		t.Errorf("the limit was to afford %d workers, which took %d", *answer.Affords, used)
	}
}

func TestBadInput(t *testing.T) {
	folder := t.TempDir()
	harness.Write(t, folder, "text.wm", "no recording")
	for arguments, want := range map[string]struct {
		code    int
		message string
	}{
		"":                       {2, "needs a recording"},
		"--workers -1 a.wm":      {2, "whole number"},
		"--workers 2.5 a.wm":     {2, "whole number"},
		"--hours 0 a.wm":         {2, "hours above 0"},
		"--hours NaN a.wm":       {2, "hours above 0"},
		"--limit 8 a.wm":         {2, "needs a unit"},
		"--limit 0 a.wm":         {2, "no job fits"},
		"--enforcer pbs a.wm":    {2, "choose slurm"},
		"--hours 90m missing.wm": {1, "missing.wm"},
		"text.wm":                {1, "text.wm"},
	} {
		result := harness.Whymem(t, folder, strings.Fields("size "+arguments)...)
		if result.Code != want.code || !strings.Contains(result.Stderr, want.message) || result.Stdout != "" {
			t.Errorf("size %s: %+v", arguments, result)
		}
	}
}
