package cgroup

import (
	"strings"
	"testing"
)

func FuzzAnyFiles(f *testing.F) {
	const most = "18446744073709551615"
	f.Add("0::/a\n", mountV2, "500\n", "max\n", "inactive_file 30\nactive_file 20\noom_kill 2\n")
	f.Add("0::/b\n4:memory:/a\n", mountV2+mountV1, "700\n", unlimitedV1, "total_active_file 5\nhierarchical_memory_limit 1000\n")
	f.Add("0::/a\n", mountV2, most, "1", "inactive_file "+most+"\nactive_file "+most+"\n")
	f.Add("4:memory:/a\n", mountV1, most, "1", "total_active_file 5\n")
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, membership, mounts, usage, limit, keyed string) {
		if strings.Contains(mounts, "..") {
			t.Skip("that mount point would lie outside the test's folder")
		}
		files := tree{cgroupFile: membership, mountinfoFile: mounts}
		for name, content := range map[string]string{
			"current": usage, "usage_in_bytes": usage, "kmem.usage_in_bytes": usage, "swap.current": usage, "memsw.usage_in_bytes": usage,
			"max": limit, "limit_in_bytes": limit, "swap.max": limit, "memsw.limit_in_bytes": limit,
			"stat": keyed, "events": keyed, "oom_control": keyed,
		} {
			files["cg/a/memory."+name], files["cg/memory/a/memory."+name] = content, content
		}
		group, err := Open(files.write(t, root), fixturePID)
		if err != nil {
			return
		}
		got, _ := group.Read()
		if got.Reclaimable < 0 || got.Reclaimable > got.Usage || got.Limit < 0 || got.OOMKills < -1 || group.SwapAllowance() < 0 {
			t.Errorf("got %+v, and %d of swap", got, group.SwapAllowance())
		}
	})
}
