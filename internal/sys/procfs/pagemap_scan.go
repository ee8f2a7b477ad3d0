package procfs

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// From Linux 6.7 an ioctl on pagemap lists the runs of pages that match. It skips what has no page tables, so a large
// range that is mostly untouched is counted exactly, and for less than a few samples of it cost. See PAGEMAP_SCAN(2const).
const (
	pagemapScan                              = 0xc0606610
	pageIsPresent, pageIsSwapped, pageIsZero = 1 << 3, 1 << 4, 1 << 5
	// maxRuns is the room for one answer.
	maxRuns = 256
)

type scanRequest struct {
	size, flags, start, end, walkEnd, runs, runCount, maxPages uint64
	inverted, allOf, anyOf, reported                           uint64
}

type pageRun struct{ start, end, _ uint64 }

// ScanShare is the part of a range of anonymous memory that is in RAM or in swap, without the shared page of zeros. It
// walks all page tables of the range. ok is false on an older kernel, and if the pages lie in too many runs.
func (p *Process) ScanShare(start, size uint64) (share float64, ok bool) {
	file, _ := p.file("pagemap")
	pagemap, isReal := file.(descriptor)
	if !isReal || size == 0 {
		return 0, false
	}
	page, runs := uint64(PageSize), &p.fs.runs
	request := scanRequest{
		size: uint64(unsafe.Sizeof(scanRequest{})), start: start / page * page, end: (start + size + page - 1) / page * page,
		runs: uint64(uintptr(unsafe.Pointer(runs))), runCount: maxRuns,
		inverted: pageIsZero, allOf: pageIsZero, anyOf: pageIsPresent | pageIsSwapped,
	}
	count, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(pagemap), pagemapScan, uintptr(unsafe.Pointer(&request)))
	if errno != 0 || count >= maxRuns {
		return 0, false
	}
	var bytes uint64
	for _, run := range runs[:count] {
		bytes += run.end - run.start
	}
	return float64(bytes) / float64(request.end-request.start), true
}
