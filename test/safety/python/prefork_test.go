package python_test

import (
	"strconv"
	"testing"

	"whymem/test/harness"
)

func sameWithLeakingUWSGIWorker(t *testing.T, python string) {
	wantLeakHeldBy(t, sameWithWhymem(t, python, harness.Testdata("uwsgi_drive.py")), keptList)
}

func TestUnderUWSGI(t *testing.T) {
	eachProvided(t, "uwsgi", "3.11", []string{"3.10", "3.12", "3.14"}, func(t *testing.T, python string) {
		t.Run("leak", func(t *testing.T) { sameWithLeakingUWSGIWorker(t, python) })
		t.Run("censuses", func(t *testing.T) { sameUnderCensuses(t, python, harness.Testdata("uwsgi_threads.py")) })
	})
}

// What a dead thread's state points to depends on which thread has reused its stack. On 3.11 a census that follows
// it faults in only some runs of this job, so one run proves little.
func TestUnderUWSGIManyTimes(t *testing.T) {
	const runs = 50
	if !isThorough {
		t.Skip("this takes minutes; `make test-thorough` runs it")
	}
	t.Parallel()
	python := provided(t, "uwsgi", "3.11")
	for run := range runs {
		if !t.Run(strconv.Itoa(run+1), func(t *testing.T) { sameWithLeakingUWSGIWorker(t, python) }) {
			return
		}
	}
}

func TestUnderCelery(t *testing.T) {
	eachProvided(t, "celery", "3.11", []string{"3.14"}, func(t *testing.T, python string) {
		sameInBothWorkloads(t, []string{python, harness.Testdata("celery_drive.py")})
	})
}
