package procfs

import (
	"os"
	"slices"
	"unsafe"
)

// Page is an entry of /proc/PID/pagemap. These bits need no privileges.
type Page uint64

// Present reports whether the page is in RAM. A page that was only ever read is the shared page of zeros.
func (p Page) Present() bool { return p>>63 != 0 }

// Swapped reports whether the page is in swap.
func (p Page) Swapped() bool { return p>>62&1 != 0 }

// OfFile reports whether the page belongs to a file or to shared memory.
func (p Page) OfFile() bool { return p>>61&1 != 0 }

// Exclusive reports whether only this process maps the page. It is never set before Linux 4.2.
func (p Page) Exclusive() bool { return p>>56&1 != 0 }

// MaxPages is how many entries one read can return.
const MaxPages = 1024

// Pages returns up to count entries, from the page that holds address, or none on failure. They hold until the next read.
func (p *Process) Pages(address, count uint64) []Page {
	buffer := p.fs.pages[:min(count, MaxPages)]
	file, err := p.file("pagemap")
	if err != nil || len(buffer) == 0 {
		return nil
	}
	n, _ := file.ReadAt(unsafe.Slice((*byte)(unsafe.Pointer(&buffer[0])), 8*len(buffer)), int64(address)/PageSize*8)
	return buffer[:n/8]
}

// slicePages is the length of one read. Reading 32 entries costs little more than reading one.
const slicePages = 32

// Share estimates the part of a range whose pages count, from at most maxSlices evenly spread slices.
// It is exact for a range that the slices cover, and ok is false if pagemap cannot be read.
func (p *Process) Share(start, size uint64, maxSlices int, counts func(Page) bool) (share float64, ok bool) {
	page := uint64(PageSize)
	first, end := start/page, (start+size+page-1)/page
	length, step := uint64(MaxPages), uint64(MaxPages)
	if end-first > uint64(maxSlices)*slicePages {
		length, step = slicePages, (end-first)/uint64(maxSlices)
	}
	var seen, counted int
	for at := first; at < end; at += step {
		// An offset that differs by slice keeps the slices from falling in step with the data.
		offset := at * 0x9e3779b97f4a7c15 >> 32 % (step - length + 1)
		if at+offset >= end {
			break
		}
		for _, entry := range p.Pages((at+offset)*page, min(length, end-at-offset)) {
			seen++
			if counts(entry) {
				counted++
			}
		}
	}
	return float64(counted) / float64(max(seen, 1)), seen > 0
}

// ShareReads is about how many reads Share makes.
func ShareReads(size uint64, maxSlices int) int {
	return int(min(size/uint64(PageSize)/slicePages+1, uint64(maxSlices)))
}

// SeemsFull reports whether every page counts at the start, the middle and the end of a range.
func (p *Process) SeemsFull(start, size uint64, counts func(Page) bool) bool {
	const count = slicePages / 2
	length := count * uint64(PageSize)
	if size < length {
		return false
	}
	for _, offset := range []uint64{size - length, (size - length) / 2, 0} {
		pages := p.Pages(start+offset, count)
		if len(pages) == 0 || slices.ContainsFunc(pages, func(page Page) bool { return !counts(page) }) {
			return false
		}
	}
	return true
}

var written byte

// PagemapSupport tries pagemap on a page of our own.
func (fs *FS) PagemapSupport() (readable, tellsExclusive bool) {
	self := fs.Process(os.Getpid())
	defer self.Close()
	written++
	pages := self.Pages(uint64(uintptr(unsafe.Pointer(&written))), 1)
	return len(pages) == 1 && pages[0].Present(), len(pages) == 1 && pages[0].Exclusive()
}
