package procfs

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// textFile gives at most a page in a read, as the kernel does.
type textFile string

func (f textFile) ReadAt(buffer []byte, offset int64) (int, error) {
	return copy(buffer[:min(len(buffer), 4096)], f[min(max(offset, 0), int64(len(f))):]), nil
}

func (textFile) Close() error { return nil }

// fixture is a /proc whose files are found by their last name.
func fixture(files map[string]string) *FS {
	proc := New("/nowhere")
	proc.Open = func(name string) (File, error) {
		if text, found := files[path.Base(name)]; found {
			return textFile(text), nil
		}
		return nil, fs.ErrNotExist
	}
	return proc
}

func wantEqual[T any](t *testing.T, got T, err error, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

const (
	statText = "4312 (my) job (x) S 4300 4312 4300 0 -1 4194368 1200 9 34 9 5 6 0 0 20 0 3 0 758473 104857600 250 " +
		"18446744073709551615 1 1 140722000000000 0 0 0 0 0 0 0 0 0 17 1 0 0 0 0 0\n"
	oldStatusText = "Name:\tRssAnon: 9\nVmHWM:\t    9000 kB\nVmRSS:\t    7000 kB\nVmPTE:\t      60 kB\nVmSwap:\t       5 kB\n"
	statusText    = oldStatusText + "RssAnon:\t    4000 kB\nRssFile:\t    2000 kB\nRssShmem:\t    1000 kB\nVmNovel:\t1 kB\n"
	mapsText      = `00400000-00452000 r-xp 00001000 fd:1a 173521      /opt/my env/bin/python
7f0000000000-7f0000021000 rw-p 00000000 00:00 0 
not a mapping
7f0000030000-7f0000031000 rw-s 00000000 00:01 7   /memfd:queue (deleted)
ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0  [vsyscall]
`
	smapsText = `00400000-00452000 r-xp 00000000 fd:01 1 /bin/python
Rss:  300 kB
Pss:  100 kB
Private_Dirty: 8 kB
Anonymous: 0 kB
01000000-02000000 rw-p 00000000 00:00 0 [heap]
Rss:  1000 kB
Pss:  600 kB
Private_Dirty: 200 kB
Anonymous: 1000 kB
`
	oldMeminfoText = "MemTotal: 9000 kB\nMemFree: 1000 kB\nActive(file): 200 kB\nInactive(file): 30 kB\nShmem: 7 kB\nShmemHugePages: 0 kB\n"
	mountinfoText  = `25 1 253:1 / / rw - ext4 /dev/vda rw
26 25 0:23 / /dev/shm rw shared:4 - tmpfs shm rw,size=65536k
27 25 0:300 / /my\040scratch rw - tmpfs tmpfs rw
28 25 0:5 / /dev rw - devtmpfs udev rw
`
)

func TestStat(t *testing.T) {
	got, err := fixture(map[string]string{"stat": statText}).Process(4312).Stat()
	wantEqual(t, got, err, Stat{
		Parent: 4300, Threads: 3, Forked: true, Faults: 1234, CPU: 11, Started: 758473, Size: 100 << 20, Resident: 250 * PageSize, Stack: 140722000000000,
	})
	// A process whose first thread has ended shows as a zombie while the others work on.
	leaderless := strings.Replace(statText, ") S ", ") Z ", 1)
	for text, ended := range map[string]bool{leaderless: false, strings.Replace(leaderless, " 20 0 3 ", " 20 0 1 ", 1): true} {
		got, err := parseStat([]byte(text))
		wantEqual(t, got.Ended, err, ended)
	}
	if _, err := parseStat([]byte(statText[:60])); err == nil {
		t.Error("half a stat was accepted")
	}
}

func TestStatus(t *testing.T) {
	got, err := fixture(map[string]string{"status": statusText}).Process(1).Status()
	wantEqual(t, got, err, Status{Anon: 4000 << 10, File: 2000 << 10, Shmem: 1000 << 10, Swap: 5 << 10, Tables: 60 << 10, Peak: 9000 << 10})
	got, err = fixture(map[string]string{"status": oldStatusText, "statm": "9000 1750 750 1 0 800 0\n"}).Process(1).Status()
	wantEqual(t, got, err, Status{Anon: 1000 * PageSize, File: 750 * PageSize, Swap: 5 << 10, Tables: 60 << 10, Peak: 9000 << 10})
}

func TestMaps(t *testing.T) {
	got, err := fixture(map[string]string{"maps": mapsText}).Process(1).Maps()
	wantEqual(t, got, err, Maps{
		{Start: 0x400000, End: 0x452000, Offset: 0x1000, Device: unix.Mkdev(0xfd, 0x1a), Inode: 173521, Path: "/opt/my env/bin/python", Readable: true, Executable: true},
		{Start: 0x7f0000000000, End: 0x7f0000021000, Readable: true, Writable: true},
		{Start: 0x7f0000030000, End: 0x7f0000031000, Device: unix.Mkdev(0, 1), Inode: 7, Path: "/memfd:queue (deleted)", Readable: true, Writable: true, Shared: true},
		{Start: 0xffffffffff600000, End: 0xffffffffff601000, Path: "[vsyscall]", Executable: true},
	})
	if got.Find(0x400000) != &got[0] || got.Find(0x451fff) != &got[0] || got.Find(0x452000) != nil || got.Find(1) != nil {
		t.Error("Find is wrong at the edges of a mapping")
	}
}

func TestLongMaps(t *testing.T) {
	overlong := "1000-2000 r--p 0 00:00 0 /" + strings.Repeat("x", 2*smallFile) + "\n"
	got, err := fixture(map[string]string{"maps": strings.Repeat(mapsText, 500) + overlong + mapsText}).Process(1).Maps()
	wantEqual(t, len(got), err, 4*501)
}

func TestSharing(t *testing.T) {
	got, err := fixture(map[string]string{"smaps_rollup": "Pss: 9 kB\nPss_Anon: 7 kB\nPrivate_Dirty: 5 kB\n"}).Process(1).Sharing()
	wantEqual(t, got, err, Sharing{Proportional: 7 << 10, Private: 5 << 10})
	for _, files := range []map[string]string{{"smaps": smapsText}, {"smaps": smapsText, "smaps_rollup": "Pss: 9 kB\nPrivate_Dirty: 5 kB\n"}} {
		got, err = fixture(files).Process(1).Sharing()
		wantEqual(t, got, err, Sharing{Proportional: 600 << 10, Private: 200 << 10})
	}
}

func TestMachine(t *testing.T) {
	proc := fixture(map[string]string{
		"meminfo": oldMeminfoText + "MemAvailable: 5000 kB\n", "vmstat": "pgfault 1\noom_kill 12\nnuma_hit 3\n",
		"loadavg": "0.1 0.2 0.3 1/180 4312\n", "boot_id": "abc\n", "mountinfo": mountinfoText,
	})
	info, err := proc.Meminfo()
	wantEqual(t, info, err, Meminfo{Available: 5000 << 10, Shmem: 7 << 10})
	wantEqual(t, []any{proc.OOMKills(), proc.LastPID(), proc.BootID()}, nil, []any{int64(12), 4312, "abc"})
	wantEqual(t, proc.Tmpfs(), nil, map[uint64]string{unix.Mkdev(0, 23): "/dev/shm", unix.Mkdev(0, 300): "/my scratch"})

	proc = fixture(map[string]string{"meminfo": oldMeminfoText, "vmstat": "pgfault 1\n"})
	info, err = proc.Meminfo()
	wantEqual(t, info, err, Meminfo{Available: 1230 << 10, Shmem: 7 << 10})
	wantEqual(t, []any{proc.OOMKills(), proc.LastPID(), proc.BootID()}, nil, []any{int64(-1), 0, ""})
}

func TestAVanishedProcessIsAnError(t *testing.T) {
	process := fixture(nil).Process(1)
	_, statErr := process.Stat()
	_, statusErr := process.Status()
	_, mapsErr := process.Maps()
	_, sharingErr := process.Sharing()
	_, hasShare := process.Share(0, 1<<20, 4, Page.Present)
	if statErr == nil || statusErr == nil || mapsErr == nil || sharingErr == nil || hasShare || process.Command() != nil {
		t.Errorf("got %v, %v, %v, %v, %v", statErr, statusErr, mapsErr, sharingErr, hasShare)
	}
}

func TestCheckOwn(t *testing.T) {
	other := t.TempDir()
	if err := os.Symlink("0", other+"/self"); err != nil {
		t.Fatal(err)
	}
	if own := New("/proc").CheckOwn(); own != nil || New(other).CheckOwn() == nil || New(t.TempDir()).CheckOwn() == nil {
		t.Errorf("want only our own /proc accepted, which gave %v", own)
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{statText, statusText, oldStatusText, mapsText, smapsText, oldMeminfoText, mountinfoText} {
		for end := len(seed); end >= 0; end -= 7 {
			f.Add(seed[:end])
		}
	}
	f.Fuzz(func(_ *testing.T, text string) {
		proc := New("/nowhere")
		proc.Open = func(string) (File, error) { return textFile(text), nil }
		process := proc.Process(1)
		_, _ = process.Stat()
		_, _ = process.Status()
		_, _ = process.Sharing()
		_, _ = process.Overcount()
		_, _ = process.Owner()
		maps, _ := process.Maps()
		maps.Find(0x400000)
		process.Share(0, 1<<20, 4, Page.Present)
		_, _ = proc.Meminfo()
		_, _, _, _ = proc.OOMKills(), proc.LastPID(), proc.BootID(), proc.Tmpfs()
	})
}
