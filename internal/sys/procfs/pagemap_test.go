package procfs

import (
	"math"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func mapSmallPages(t *testing.T, size int) []byte {
	t.Helper()
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // fails where there are none
	return memory
}

func TestScanCountsWrittenPagesExactly(t *testing.T) {
	const pages, written = 1 << 16, 3
	size := pages * int(PageSize)
	memory := mapSmallPages(t, size)
	self, start := New("/proc").Process(os.Getpid()), uint64(uintptr(unsafe.Pointer(&memory[0])))
	defer self.Close()
	if share, ok := self.ScanShare(start, uint64(size)); !ok {
		t.Skip("this kernel has no PAGEMAP_SCAN, which came with Linux 6.7")
	} else if share != 0 {
		t.Errorf("%v of an untouched range", share)
	}
	// A page that is only read takes no memory.
	memory[0], memory[size/3], memory[size-1] = 1, 1, memory[size/2]+1
	if share, ok := self.ScanShare(start+16, uint64(size)-32); !ok || share*pages != written {
		t.Errorf("%v pages (%v), want %d", share*pages, ok, written)
	}
	for run := range maxRuns {
		memory[2*run*int(PageSize)] = 1
	}
	if share, ok := self.ScanShare(start, uint64(size)); ok {
		t.Errorf("more runs than fit gave %v pages", share*pages)
	}
}

func TestShareOfRealPages(t *testing.T) {
	proc := New("/proc")
	if readable, _ := proc.PagemapSupport(); !readable {
		t.Skip("this kernel has no readable pagemap")
	}
	const pages = 8192
	size := pages * int(PageSize)
	memory := mapSmallPages(t, size)
	for page := range pages / 4 {
		memory[page*int(PageSize)] = 7
	}
	self, start := proc.Process(os.Getpid()), uint64(uintptr(unsafe.Pointer(&memory[0])))
	defer self.Close()
	for slices, tolerance := range map[int]float64{pages / slicePages: 0, 20: 0.06} {
		if share, ok := self.Share(start, uint64(size), slices, Page.Present); !ok || math.Abs(share-0.25) > tolerance {
			t.Errorf("%d slices give %v (%v), want a quarter", slices, share, ok)
		}
	}
	if quarter := uint64(size / 4); !self.SeemsFull(start, quarter, Page.Present) || self.SeemsFull(start, quarter+uint64(PageSize), Page.Present) {
		t.Error("the first quarter alone must seem full")
	}
	if first := make([]byte, 1); !self.ReadMemory(first, start) || first[0] != 7 || self.ReadMemory(first, 0) {
		t.Errorf("read %v, or read address 0", first)
	}
}
