package limits

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"whymem/internal/limit"
	"whymem/internal/sys/cgroup"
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

func with(tables ...table) table {
	all := table{}
	for _, entries := range tables {
		maps.Copy(all, entries)
	}
	return all
}

func polling(plugin, params string) table {
	return table{"etc/slurm/slurm.conf": "JobAcctGatherType=jobacct_gather/" + plugin + "\nJobAcctGatherParams=OverMemoryKill" + params + "\n"}
}

func seen(kind limit.Kind, gibibytes int64, counts limit.Measure) limit.Limit {
	return limit.Limit{Kind: kind, Bytes: gibibytes * gib, Counts: counts}
}

func assumed8G() limit.Limit {
	return limit.Limit{Kind: limit.Slurm, Bytes: 8 * gib, Counts: limit.SummedRSS, IsAssumed: true}
}

// hetJob is the environment that Slurm 24.11 gives a task on some node.
func hetJob(suffix, node string) table {
	return table{
		"SLURM_JOB_ID": "4", "SLURM_MEM_PER_NODE": "2048", "SLURMD_NODENAME": node,
		"SLURM_JOB_ID" + suffix + "0": "4", "SLURM_MEM_PER_NODE" + suffix + "0": "2048", "SLURM_JOB_NODELIST" + suffix + "0": "cpu1",
		"SLURM_JOB_ID" + suffix + "1": "5", "SLURM_MEM_PER_NODE" + suffix + "1": "8192", "SLURM_JOB_NODELIST" + suffix + "1": "gpu[08-11]",
	}
}

func TestDiscover(t *testing.T) {
	const slurmPath = "/system.slice/slurmstepd.scope/job_1"
	slurm8G, byRSS := table{"SLURM_MEM_PER_NODE": "8192"}, polling("linux", "")
	perCPU := table{"SLURM_MEM_PER_CPU": "1024", "SLURM_CPUS_ON_NODE": "3"}
	underEnroot := with(inGroup("/", 8*gib), table{
		"proc/self/mountinfo": "30 25 0:26 /.. /cg ro - cgroup2 cgroup2 rw\n", "cg/task_0/cgroup.procs": "7\n",
	})
	inVersion1 := table{
		"proc/7/cgroup": "4:memory:/\n", "proc/self/mountinfo": "31 25 0:27 / /cg rw - cgroup cgroup rw,memory\n", "cg/memory.usage_in_bytes": "1",
	}
	high := func(bytes int) table { return table{"cg/memory.high": strconv.Itoa(bytes)} }
	for name, test := range map[string]struct {
		env, files table
		want       []limit.Limit // before the machine's RAM
	}{
		"bare machine":             {},
		"container":                {nil, inGroup("/", 2*gib), []limit.Limit{seen(limit.Cgroup, 2, limit.Unreclaimable)}},
		"container as big as RAM":  {nil, inGroup("/", 24*gib), nil},
		"Slurm per node":           {slurm8G, byRSS, []limit.Limit{seen(limit.Slurm, 8, limit.SummedRSS)}},
		"Slurm per CPU":            {perCPU, byRSS, []limit.Limit{seen(limit.Slurm, 3, limit.SummedRSS)}},
		"Slurm per GPU":            {table{"SLURM_MEM_PER_GPU": "2048", "SLURM_GPUS_ON_NODE": "2"}, byRSS, []limit.Limit{seen(limit.Slurm, 4, limit.SummedRSS)}},
		"Slurm, CPUs unknown":      {table{"SLURM_MEM_PER_CPU": "1024"}, nil, nil},
		"Slurm, nonsense":          {table{"SLURM_MEM_PER_NODE": "-5"}, nil, nil},
		"whole node":               {table{"SLURM_MEM_PER_NODE": "0"}, nil, nil},
		"whole node, enforced":     {table{"SLURM_MEM_PER_NODE": "0"}, inGroup(slurmPath, 22*gib), []limit.Limit{seen(limit.Slurm, 22, limit.Unreclaimable)}},
		"enforced, path hidden":    {slurm8G, inGroup("/", 9*gib), []limit.Limit{seen(limit.Slurm, 9, limit.Unreclaimable)}},
		"small container in Slurm": {slurm8G, with(byRSS, inGroup("/", gib)), []limit.Limit{seen(limit.Slurm, 8, limit.SummedRSS), seen(limit.Cgroup, 1, limit.Unreclaimable)}},

		"no slurm.conf":              {slurm8G, nil, []limit.Limit{assumed8G()}},
		"only accounting":            {slurm8G, table{"etc/slurm/slurm.conf": "JobAcctGatherType=jobacct_gather/linux\n"}, []limit.Limit{assumed8G()}},
		"nothing that would measure": {slurm8G, polling("none", ""), []limit.Limit{assumed8G()}},
		"enroot":                     {slurm8G, underEnroot, []limit.Limit{seen(limit.Slurm, 8, limit.Unreclaimable)}},
		"an older enroot":            {slurm8G, inGroup("/", 0), []limit.Limit{assumed8G()}},

		"a step's own cgroup":         {slurm8G, inGroup(slurmPath, gib), []limit.Limit{seen(limit.Slurm, 1, limit.Unreclaimable)}},
		"the same with a hidden path": {slurm8G, inGroup("/", gib), []limit.Limit{seen(limit.Cgroup, 1, limit.Unreclaimable)}},
		"a step with some of the CPUs": {
			with(perCPU, table{"SLURM_JOB_CPUS_PER_NODE": "16(x2),8,20", "SLURM_JOB_NODELIST": "n[1-4]", "SLURMD_NODENAME": "n3"}), byRSS,
			[]limit.Limit{seen(limit.Slurm, 8, limit.SummedRSS), {Kind: limit.Slurm, Bytes: 3 * gib, Counts: limit.SummedRSS, IsAssumed: true, IsOfStep: true}},
		},
		"the first component":   {hetJob("_HET_GROUP_", "cpu1"), byRSS, []limit.Limit{seen(limit.Slurm, 2, limit.SummedRSS)}},
		"the second component":  {hetJob("_HET_GROUP_", "gpu09"), byRSS, []limit.Limit{seen(limit.Slurm, 8, limit.SummedRSS)}},
		"by srun's older names": {hetJob("_PACK_GROUP_", "gpu10"), byRSS, []limit.Limit{seen(limit.Slurm, 8, limit.SummedRSS)}},
		"an unknown component":  {hetJob("_HET_GROUP_", "gpu9"), byRSS, []limit.Limit{assumed8G()}},

		"memory.high alone":         {nil, with(inGroup("/", 0), high(2*gib)), []limit.Limit{seen(limit.High, 2, limit.Unreclaimable)}},
		"memory.high at memory.max": {slurm8G, with(inGroup("/", 8*gib), high(8*gib)), []limit.Limit{seen(limit.Slurm, 8, limit.Unreclaimable)}},
		"AllowedRAMSpace above 100": {slurm8G, with(inGroup("/", 9*gib), high(8*gib)), []limit.Limit{seen(limit.Slurm, 9, limit.Unreclaimable), seen(limit.High, 8, limit.Unreclaimable)}},

		"cgroup v2 polled": {slurm8G, with(polling("cgroup", ""), inGroup(slurmPath, 0)), []limit.Limit{seen(limit.Slurm, 8, limit.Charged)}},
		"no_file_cache":    {slurm8G, with(polling("cgroup", ",no_file_cache"), inGroup(slurmPath, 0)), []limit.Limit{seen(limit.Slurm, 8, limit.Unreclaimable)}},
		"cgroup v1 polled": {slurm8G, with(polling("cgroup", ""), inVersion1), []limit.Limit{seen(limit.Slurm, 8, limit.AnonymousOnce)}},
		"UsePss": {
			slurm8G, table{"etc/slurm-llnl/slurm.conf": "jobacctgathertype=jobacct_gather/linux\njobacctgatherparams = OverMemoryKill,\\\nUsePss\n"},
			[]limit.Limit{seen(limit.Slurm, 8, limit.PSS)},
		},
		"UsePss in a comment": {slurm8G, polling("linux", " # UsePss"), []limit.Limit{seen(limit.Slurm, 8, limit.SummedRSS)}},
		"NoShared through SLURM_CONF and a circular include": {
			table{"SLURM_MEM_PER_NODE": "8192", "SLURM_CONF": "/opt/s.conf"},
			table{
				"opt/s.conf":           "JobAcctGatherType=jobacct_gather/linux\nInclude Acct.conf\n",
				"opt/Acct.conf":        "JobAcctGatherParams=NoShared,OverMemoryKill\ninclude /opt/s.conf\n",
				"etc/slurm/slurm.conf": "JobAcctGatherParams=UsePss\n",
			},
			[]limit.Limit{seen(limit.Slurm, 8, limit.Anonymous)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			writeFiles(t, root, table{"proc/meminfo": "MemTotal:       25165824 kB\nMemFree: 1 kB\n"})
			writeFiles(t, root, test.files)
			group, _ := cgroup.Open(root, 7) // nil where the case has none
			got := Discover(root, func(name string) string { return test.env[name] }, group)
			if diff := cmp.Diff(append(test.want, seen(limit.RAM, 24, limit.Unreclaimable)), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestDiscoverOnTheLiveMachine(t *testing.T) {
	limits := Discover("/", func(string) string { return "" }, nil)
	if len(limits) == 0 || limits[0].Kind != limit.RAM || limits[0].Bytes < 64*units.MiB {
		t.Fatalf("got %+v, want the machine's RAM first", limits)
	}
	i := slices.IndexFunc(limits, func(l limit.Limit) bool { return l.Kind == limit.SharedMemory })
	if i < 0 {
		t.Skip("the rest needs a /dev/shm that is a tmpfs with a size")
	}
	if shm := limits[i]; shm.Counts != limit.TmpfsFiles || shm.Bytes%int64(os.Getpagesize()) != 0 {
		t.Errorf("got %+v, want whole pages of tmpfs", shm)
	}
}

func TestWords(t *testing.T) {
	for limit, want := range map[limit.Limit][2]string{
		{Kind: limit.Slurm, Bytes: 8 * gib}:               {"Slurm limit", "the 8 GiB Slurm limit"},
		assumed8G():                                       {"assumed Slurm limit", "the assumed 8 GiB Slurm limit"},
		{Kind: limit.High, Bytes: gib}:                    {"memory.high", "the cgroup's memory.high of 1 GiB"},
		{Kind: limit.Cgroup, Bytes: gib}:                  {"cgroup limit", "the 1 GiB cgroup limit"},
		{Kind: limit.RAM, Bytes: 24 * gib}:                {"RAM of this machine", "the machine's 24 GiB of RAM"},
		{Kind: limit.SharedMemory, Bytes: 64 * units.MiB}: {"/dev/shm", "the 64 MiB of /dev/shm"},
		{Kind: "future", Bytes: gib}:                      {"limit", "the 1 GiB limit"},
	} {
		if got := [2]string{limit.Name(), limit.Phrase()}; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAComponentHasAJobIDOfItsOwn(t *testing.T) {
	for want, env := range map[string]table{"5": hetJob("_HET_GROUP_", "gpu11"), "4": hetJob("_HET_GROUP_", "cpu1"), "9": {"SLURM_JOB_ID": "9"}} {
		if got := SlurmJobID(func(name string) string { return env[name] }); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestHostIndex(t *testing.T) {
	const list = "login,gpu[08-10,15],r[1-2]n[1-3]-ib,x[0-999999999999]"
	for host, want := range map[string]int64{"login": 0, "gpu08": 1, "gpu15": 4, "r2n1-ib": 8, "gpu8": -1, "": -1} {
		if got := hostIndex(list, host); got != want {
			t.Errorf("%q is at %d, want %d", host, got, want)
		}
	}
}

func TestParseSrun(t *testing.T) {
	for line, want := range map[string][2]int64{
		"--mem=2048 job":                         {2 * gib, 0},
		"-n 1 --exact -c4 --mem 4gb job":         {4 * gib, 0},
		"--mem-per-cpu=1G job":                   {0, gib},
		"--mem=0 job":                            {},
		"--exact job --mem=1G":                   {},
		"--mem=1G --comment why --mem=8G job":    {},
		"--mem=1G first : --het-group=1 another": {},
		"--mem":                                  {},
	} {
		if perNode, perCPU := parseSrun(strings.Fields(line)); [2]int64{perNode, perCPU} != want {
			t.Errorf("%s: got %d and %d, want %d", line, perNode, perCPU, want)
		}
	}
}
