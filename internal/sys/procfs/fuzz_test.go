package procfs

import (
	"strings"
	"testing"
)

// A job chooses its own name, and the paths that it maps. Neither may change what is read beside them.
func FuzzAJobsOwnText(f *testing.F) {
	for _, seed := range []string{"python", "a) Z 1 (b", ") ", "x\nRssAnon: 9", "/data/a b (deleted)", "7f00-7f01 r-xp", "\x00\xff"} {
		f.Add(seed)
	}
	named := func(name string) *Process {
		// The kernel escapes a newline everywhere but in stat.
		escaped := strings.ReplaceAll(name, "\n", `\012`)
		return fixture(map[string]string{
			"stat":   strings.Replace(statText, "(my) job (x)", "("+name+")", 1),
			"status": "Name:\t" + escaped + "\nTgid:\t7\nRssAnon:\t 4 kB\n",
			"maps":   "1000-3000 r-xp 00004000 08:01 77     /" + escaped + "\n3000-4000 rw-p 00000000 00:00 0 \n",
		}).Process(1)
	}
	plain, _ := named("python").Stat()
	f.Fuzz(func(t *testing.T, name string) {
		const longestPath = 4096
		name = name[:min(len(name), longestPath/2)]
		process := named(name)
		stat, err := process.Stat()
		wantEqual(t, stat, err, plain)
		maps, err := process.Maps()
		if len(maps) != 2 || maps[0].Path != "/"+strings.ReplaceAll(name, "\n", `\012`) || maps[0].Inode != 77 || err != nil {
			t.Errorf("got %+v, %v", maps, err)
		}
		short := named(name[:min(len(name), 15)])
		status, err := short.Status()
		wantEqual(t, status, err, Status{Anon: 4096})
		owner, err := short.Owner()
		wantEqual(t, owner.Group, err, 7)
	})
}

// The places and sizes that are looked up in pagemap come from the probe's table, which may be corrupt.
func FuzzShareOfAnyRange(f *testing.F) {
	for _, size := range []uint64{0, 1, 1 << 20, 1 << 48, 1 << 63, 1<<64 - 1} {
		f.Add(uint64(4095), size, uint8(32))
		f.Add(-size, size, uint8(4))
	}
	f.Fuzz(func(t *testing.T, start, size uint64, slices uint8) {
		pagemap := &countedFile{}
		proc := New("/nowhere")
		proc.Open = func(string) (File, error) { return pagemap, nil }
		most := int(slices) + 1
		if share, _ := proc.Process(1).Share(start, size, most, Page.Present); !(share >= 0 && share <= 1) || pagemap.reads > 2*most {
			t.Errorf("a share of %v, from %d reads", share, pagemap.reads)
		}
	})
}

type countedFile struct {
	textFile
	reads int
}

func (f *countedFile) ReadAt(buffer []byte, _ int64) (int, error) {
	f.reads++
	return len(buffer), nil
}
