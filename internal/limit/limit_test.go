package limit

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"whymem/internal/cgroup"
	"whymem/internal/units"
)

const gib = units.GiB

type table = map[string]string

func writeFiles(t *testing.T, root string, files table) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

func inGroup(path string, limit int) table {
	return table{
		"proc/7/cgroup":                 "0::" + path + "\n",
		"proc/self/mountinfo":           "30 25 0:26 / /cg rw - cgroup2 cgroup2 rw\n",
		"cg" + path + "/memory.max":     strconv.Itoa(limit),
		"cg" + path + "/memory.current": "1",
	}
}

func TestDiscover(t *testing.T) {
	const slurmPath = "/system.slice/slurmstepd.scope/job_1"
	slurm8G := table{"SLURM_MEM_PER_NODE": "8192"}
	for name, test := range map[string]struct {
		env, files table
		want       []Limit // before the machine's RAM
	}{
		"bare machine":             {},
		"container":                {nil, inGroup("/", 2*gib), []Limit{{Cgroup, 2 * gib, Unreclaimable}}},
		"container as big as RAM":  {nil, inGroup("/", 24*gib), nil},
		"Slurm per node":           {slurm8G, nil, []Limit{{Slurm, 8 * gib, SummedRSS}}},
		"Slurm per CPU":            {table{"SLURM_MEM_PER_CPU": "1024", "SLURM_CPUS_ON_NODE": "3"}, nil, []Limit{{Slurm, 3 * gib, SummedRSS}}},
		"Slurm per GPU":            {table{"SLURM_MEM_PER_GPU": "2048", "SLURM_GPUS_ON_NODE": "2"}, nil, []Limit{{Slurm, 4 * gib, SummedRSS}}},
		"Slurm, CPUs unknown":      {table{"SLURM_MEM_PER_CPU": "1024"}, nil, nil},
		"Slurm, nonsense":          {table{"SLURM_MEM_PER_NODE": "-5"}, nil, nil},
		"whole node":               {table{"SLURM_MEM_PER_NODE": "0"}, nil, nil},
		"whole node, enforced":     {table{"SLURM_MEM_PER_NODE": "0"}, inGroup(slurmPath, 22*gib), []Limit{{Slurm, 22 * gib, Unreclaimable}}},
		"enforced, path hidden":    {slurm8G, inGroup("/", 9*gib), []Limit{{Slurm, 9 * gib, Unreclaimable}}},
		"small container in Slurm": {slurm8G, inGroup("/", gib), []Limit{{Slurm, 8 * gib, SummedRSS}, {Cgroup, gib, Unreclaimable}}},
		"UsePss":                   {slurm8G, table{"etc/slurm-llnl/slurm.conf": "jobacctgatherparams = OverMemoryKill,\\\nUsePss\n"}, []Limit{{Slurm, 8 * gib, PSS}}},
		"UsePss in a comment":      {slurm8G, table{"etc/slurm/slurm.conf": "JobAcctGatherParams=OverMemoryKill # UsePss\n"}, []Limit{{Slurm, 8 * gib, SummedRSS}}},
		"cgroup polling":           {slurm8G, table{"etc/slurm/slurm.conf": "JobAcctGatherType=jobacct_gather/cgroup\n"}, []Limit{{Slurm, 8 * gib, Unreclaimable}}},
		"NoShared through SLURM_CONF and a circular include": {
			table{"SLURM_MEM_PER_NODE": "8192", "SLURM_CONF": "/opt/s.conf"},
			table{
				"opt/s.conf":           "Include Acct.conf\n",
				"opt/Acct.conf":        "JobAcctGatherParams=NoShared\ninclude /opt/s.conf\n",
				"etc/slurm/slurm.conf": "JobAcctGatherParams=UsePss\n",
			},
			[]Limit{{Slurm, 8 * gib, Anonymous}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			writeFiles(t, root, table{"proc/meminfo": "MemTotal:       25165824 kB\nMemFree: 1 kB\n"})
			writeFiles(t, root, test.files)
			group, _ := cgroup.Open(root, 7) // nil where the case has none
			got := Discover(root, func(name string) string { return test.env[name] }, group)
			if diff := cmp.Diff(append(test.want, Limit{RAM, 24 * gib, Unreclaimable}), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestDiscoverOnTheLiveMachine(t *testing.T) {
	limits := Discover("/", func(string) string { return "" }, nil)
	if len(limits) == 0 || limits[0].Kind != RAM || limits[0].Bytes < 64*units.MiB {
		t.Fatalf("got %+v, want the machine's RAM first", limits)
	}
	i := slices.IndexFunc(limits, func(l Limit) bool { return l.Kind == SharedMemory })
	if i < 0 {
		t.Skip("the rest needs a /dev/shm that is a tmpfs with a size")
	}
	if shm := limits[i]; shm.Counts != TmpfsFiles || shm.Bytes%int64(os.Getpagesize()) != 0 {
		t.Errorf("got %+v, want whole pages of tmpfs", shm)
	}
}

func TestWords(t *testing.T) {
	for limit, want := range map[Limit][2]string{
		{Kind: Slurm, Bytes: 8 * gib}:               {"Slurm limit", "the 8 GiB Slurm limit"},
		{Kind: Cgroup, Bytes: gib}:                  {"cgroup limit", "the 1 GiB cgroup limit"},
		{Kind: RAM, Bytes: 24 * gib}:                {"RAM of this machine", "the machine's 24 GiB of RAM"},
		{Kind: SharedMemory, Bytes: 64 * units.MiB}: {"/dev/shm", "the 64 MiB of /dev/shm"},
		{Kind: "future", Bytes: gib}:                {"limit", "the 1 GiB limit"},
	} {
		if got := [2]string{limit.Name(), limit.Phrase()}; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
