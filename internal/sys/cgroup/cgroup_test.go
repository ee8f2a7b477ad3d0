package cgroup

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	mountV2       = "30 25 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"
	mountV1       = "31 25 0:27 / /cg/memory rw - cgroup cgroup rw,memory\n"
	unlimitedV1   = "9223372036854771712\n"
	fixturePID    = 7
	cgroupFile    = "proc/7/cgroup"
	mountinfoFile = "proc/self/mountinfo"
)

type tree map[string]string

func (files tree) write(t *testing.T, root string) string {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestRead(t *testing.T) {
	for name, test := range map[string]struct {
		files   tree
		version int
		path    string
		want    Reading
	}{
		"v2 without a limit": {tree{
			cgroupFile: "0::/a/b\n", mountinfoFile: mountV2,
			"cg/a/memory.current": "900\n", "cg/a/memory.max": "max\n",
			"cg/a/b/memory.current": "500\n", "cg/a/b/memory.max": "max\n",
			"cg/a/b/memory.stat":   strings.Repeat("future_key x\n", 500) + "file 99\ninactive_file 30\nactive_file 20\n",
			"cg/a/b/memory.events": "oom 5\noom_kill 2\noom_group_kill 0\n",
		}, 2, "/a/b", Reading{Usage: 500, Reclaimable: 50, OOMKills: 2}},

		"v2 ancestor has a higher limit but less headroom": {tree{
			cgroupFile: "0::/a/b\n", mountinfoFile: mountV2,
			"cg/a/memory.current": "1900\n", "cg/a/memory.max": "2000\n", "cg/a/memory.stat": "active_file 400\n",
			"cg/a/b/memory.current": "950\n", "cg/a/b/memory.max": "1000\n", "cg/a/b/memory.stat": "active_file 800\n",
			"cg/a/memory.events": "oom_kill 9\n", "cg/a/b/memory.events": "oom_kill 0\n",
		}, 2, "/a/b", Reading{Usage: 1900, Reclaimable: 400, Limit: 2000}},

		"v2 namespace": {tree{
			cgroupFile: "0::/\n", mountinfoFile: mountV2,
			"cg/memory.current": "10\n", "cg/memory.max": "64\n", "cg/memory.stat": "active_file 11\n",
		}, 2, "/", Reading{Usage: 10, Reclaimable: 10, Limit: 64, OOMKills: -1}},

		"enroot mounts the task's parent": {tree{
			cgroupFile: "0::/\n", mountinfoFile: "30 25 0:26 /.. /cg ro - cgroup2 cgroup2 rw\n",
			"cg/memory.current": "40\n", "cg/memory.max": "64\n", "cg/memory.events": "oom_kill 3\n",
			"cg/task_0/cgroup.procs": "77\n", "cg/task_0/memory.current": "30\n", "cg/task_0/memory.events": "oom_kill 2\n",
			"cg/task_1/cgroup.procs": "6\n7\n", "cg/task_1/memory.current": "10\n", "cg/task_1/memory.events": "oom_kill 1\n",
		}, 2, "/", Reading{Usage: 40, Limit: 64, OOMKills: 1}},

		"a mount far above the namespace, and a group beside ours": {tree{
			cgroupFile: "0::/../c\n", mountinfoFile: "30 25 0:26 /../../.. /cg rw - cgroup2 cgroup2 rw\n",
			"cg/a/memory.current": "40\n", "cg/a/memory.max": "64\n", "cg/a/b/c/cgroup.procs": "7\n",
			"cg/0/memory.current": "1\n", "cg/0/memory.max": "2\n", "cg/0/b/c/cgroup.procs": "8\n",
		}, 2, "/../c", Reading{Usage: 40, Limit: 64, OOMKills: -1}},

		"the task's parent, whose children cannot be read": {tree{
			cgroupFile: "0::/\n", mountinfoFile: "30 25 0:26 /.. /cg ro - cgroup2 cgroup2 rw\n",
			"cg/memory.current": "40\n", "cg/memory.max": "64\n",
		}, 2, "/", Reading{Usage: 40, Limit: 64, OOMKills: -1}},

		"v2 leaf without the controller": {tree{
			cgroupFile: "0::/a/b:c\n", mountinfoFile: mountV2, "cg/a/b:c/cgroup.procs": "7\n",
			"cg/a/memory.current": "10\n", "cg/a/memory.max": "64\n", "cg/a/memory.events": "oom_kill 1\n",
		}, 2, "/a/b:c", Reading{Usage: 10, Limit: 64, OOMKills: 1}},

		"hybrid": {tree{
			cgroupFile: "0::/other\n4:memory:/a/b\n3:cpu,cpuacct:/\n", mountinfoFile: mountV2 + mountV1,
			"cg/memory/a/memory.usage_in_bytes": "700\n", "cg/memory/a/memory.limit_in_bytes": "1000\n",
			"cg/memory/a/memory.stat":             "active_file 1\ntotal_active_file 5\ntotal_inactive_file 6\n",
			"cg/memory/a/b/memory.usage_in_bytes": "100\n", "cg/memory/a/b/memory.limit_in_bytes": unlimitedV1,
			"cg/memory/a/b/memory.stat":        "hierarchical_memory_limit 1000\n",
			"cg/memory/a/b/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n",
		}, 1, "/a/b", Reading{Usage: 700, Reclaimable: 11, Limit: 1000, OOMKills: 3}},

		"v1 container below a hidden limit": {tree{
			cgroupFile:                    `4:memory:/pod\x2d1/c` + "\n",
			mountinfoFile:                 `31 25 0:27 /pod\134x2d1/c /my\040cg ro - cgroup cgroup rw,memory` + "\n",
			"my cg/memory.usage_in_bytes": "100\n", "my cg/memory.limit_in_bytes": unlimitedV1,
			"my cg/memory.stat": "hierarchical_memory_limit 512\n",
		}, 1, `/pod\x2d1/c`, Reading{Usage: 100, Limit: 512, OOMKills: -1}},

		"Linux 3.10 with a flat hierarchy": {tree{
			cgroupFile: "4:memory:/a\n", mountinfoFile: mountV1,
			"cg/memory/memory.use_hierarchy": "0\n", "cg/memory/memory.usage_in_bytes": "1\n", "cg/memory/memory.limit_in_bytes": "64\n",
			"cg/memory/a/memory.usage_in_bytes": "100\n", "cg/memory/a/memory.limit_in_bytes": "18446744073709551615\n",
			"cg/memory/a/memory.stat":        "hierarchical_memory_limit 18446744073709551615\n",
			"cg/memory/a/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\n",
		}, 1, "/a", Reading{Usage: 100, OOMKills: -1}},
	} {
		t.Run(name, func(t *testing.T) {
			group, err := Open(test.files.write(t, t.TempDir()), fixturePID)
			if err != nil {
				t.Fatal(err)
			}
			if group.Version != test.version || group.Path != test.path {
				t.Errorf("opened v%d %s, want v%d %s", group.Version, group.Path, test.version, test.path)
			}
			if got, err := group.Read(); err != nil || got != test.want {
				t.Errorf("Read() = %+v, %v; want %+v", got, err, test.want)
			}
		})
	}
}

func TestOpenFindsNothing(t *testing.T) {
	for name, files := range map[string]tree{
		"no memory controller":  {cgroupFile: "3:cpu:/\n", mountinfoFile: mountV1},
		"not mounted":           {cgroupFile: "4:memory:/\n", mountinfoFile: mountV2},
		"v2 root group":         {cgroupFile: "0::/\n", mountinfoFile: mountV2, "cg/memory.stat": ""},
		"outside our namespace": {cgroupFile: "0::/../b\n", mountinfoFile: mountV2, "cg/memory.current": "1", "b/memory.current": "1"},
		"sibling of the mount":  {cgroupFile: "0::/ab\n", mountinfoFile: "1 1 0:1 /a /cg rw - cgroup2 none rw\n", "cg/b/memory.current": "1"},
	} {
		if _, err := Open(files.write(t, t.TempDir()), fixturePID); !errors.Is(err, ErrNotFound) {
			t.Errorf("%s: got %v, want ErrNotFound", name, err)
		}
	}
}

func TestReadFollowsChanges(t *testing.T) {
	root := tree{cgroupFile: "0::/\n", mountinfoFile: mountV2, "cg/memory.current": "1\n", "cg/memory.max": "max\n"}.write(t, t.TempDir())
	group, err := Open(root, fixturePID)
	if err != nil {
		t.Fatal(err)
	}
	tree{"cg/memory.max": "64\n"}.write(t, root)
	if got, err := group.Read(); err != nil || got.Limit != 64 {
		t.Errorf("after a resize: %+v, %v", got, err)
	}
	tree{"cg/memory.max": "junk\n"}.write(t, root)
	if _, err := group.Read(); err == nil || !strings.Contains(err.Error(), "memory.max") {
		t.Errorf("with a damaged file: %v", err)
	}
	if err := os.RemoveAll(filepath.Join(root, "cg")); err != nil {
		t.Fatal(err)
	}
	if _, err := group.Read(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after removal: %v", err)
	}
}

func openLive(tb testing.TB) *Group {
	tb.Helper()
	group, err := Open("/", os.Getpid())
	if errors.Is(err, ErrNotFound) {
		tb.Skipf("needs a memory cgroup: %v", err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return group
}

func TestLiveMachine(t *testing.T) {
	const minGoProcess = 512 << 10
	got, err := openLive(t).Read()
	if err != nil || got.Usage < minGoProcess {
		t.Errorf("Read() = %+v, %v; want this test's own memory charged", got, err)
	}
}

func BenchmarkRead(b *testing.B) {
	group := openLive(b)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := group.Read(); err != nil {
			b.Fatal(err)
		}
	}
}

func TestWhatAGroupCanStillReclaim(t *testing.T) {
	const v1, v2 = "cg/memory/a/memory.", "cg/a/memory."
	version1 := tree{cgroupFile: "4:memory:/a\n", mountinfoFile: mountV1, v1 + "usage_in_bytes": "700\n", v1 + "limit_in_bytes": "1000\n"}
	version2 := tree{cgroupFile: "0::/a\n", mountinfoFile: mountV2, v2 + "current": "700\n", v2 + "max": "1000\n"}
	for name, test := range map[string]struct {
		base, more        tree
		reclaimable, swap int64
	}{
		"v2 with cached names":   {version2, tree{v2 + "stat": "active_file 5\nslab_reclaimable 300\n", v2 + "swap.max": "0\n"}, 305, 0},
		"v2 with some swap left": {version2, tree{v2 + "swap.max": "500\n", v2 + "swap.current": "120\n"}, 0, 380},
		"v2 with any swap":       {version2, tree{v2 + "swap.max": "max\n"}, 0, math.MaxInt64},
		"v1 as Docker sets it":   {version1, tree{v1 + "memsw.limit_in_bytes": "2000\n", v1 + "memsw.usage_in_bytes": "800\n"}, 0, 900},
		"v1 as Slurm sets it":    {version1, tree{v1 + "memsw.limit_in_bytes": "1000\n", v1 + "memsw.usage_in_bytes": "700\n"}, 0, 0},
		"v1 that is not to swap": {version1, tree{v1 + "swappiness": "0\n", v1 + "kmem.usage_in_bytes": "40\n"}, 40, 0},
		"v1 that counts no swap": {version1, tree{v1 + "swappiness": "60\n"}, 0, math.MaxInt64},
	} {
		group, err := Open(test.more.write(t, test.base.write(t, t.TempDir())), fixturePID)
		if err != nil {
			t.Fatal(name, err)
		}
		if reading, err := group.Read(); err != nil || reading.Reclaimable != test.reclaimable || group.SwapAllowance() != test.swap {
			t.Errorf("%s: got %+v, %d of swap and %v", name, reading, group.SwapAllowance(), err)
		}
	}
}
