package files

import (
	"cmp"
	"math/bits"
	"slices"

	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

const (
	chunkPages = 64
	// A mapping of more chunks than this is sampled: 256 MiB are read whole, in about 2 ms.
	maxChunks = 1024
)

// chunk has a bit for each of its pages that is mapped in.
type chunk struct{ index, present uint64 }

// residency is which pages of a file a process has mapped in. Chunks are picked by their offset in the file, so
// that every process picks the same ones and their union can be taken.
type residency struct {
	kind   record.FileKind
	path   string
	stack  record.StackID
	stride uint64
	chunks []chunk // in order, once merged
}

// merge joins the chunks that several mappings have added.
func (r *residency) merge() {
	slices.SortFunc(r.chunks, func(a, b chunk) int { return cmp.Compare(a.index, b.index) })
	merged := r.chunks[:0]
	for _, next := range r.chunks {
		if last := len(merged) - 1; last >= 0 && merged[last].index == next.index {
			merged[last].present |= next.present
		} else {
			merged = append(merged, next)
		}
	}
	r.chunks = merged
}

func (r *residency) bytes() int64 {
	var pages uint64
	for _, chunk := range r.chunks {
		if chunk.index%r.stride == 0 {
			pages += uint64(bits.OnesCount64(chunk.present))
		}
	}
	return int64(pages*r.stride) * procfs.PageSize
}

// read adds a mapping's file pages, and returns the bytes that were written to privately.
func (r *residency) read(from *procfs.Process, m procfs.Mapping) (written int64) {
	page := uint64(procfs.PageSize)
	first, end := m.Offset/page, (m.Offset+m.End-m.Start)/page
	for (end-first)/chunkPages/r.stride > maxChunks {
		r.stride *= 2
	}
	length, step := uint64(procfs.MaxPages), uint64(procfs.MaxPages)
	if r.stride > 1 {
		length, step = chunkPages, chunkPages*r.stride
	}
	for at := first / step * step; at < end; at += step {
		low, high := max(at, first), min(at+length, end)
		if low >= high {
			continue
		}
		for i, entry := range from.Pages(m.Start+(low-first)*page, high-low) {
			if entry.Present() && entry.OfFile() {
				r.add(low + uint64(i))
			} else if entry.Present() {
				written += procfs.PageSize * int64(r.stride)
			}
		}
	}
	return written
}

func (r *residency) add(page uint64) {
	if len(r.chunks) == 0 || r.chunks[len(r.chunks)-1].index != page/chunkPages {
		r.chunks = append(r.chunks, chunk{index: page / chunkPages})
	}
	r.chunks[len(r.chunks)-1].present |= 1 << (page % chunkPages)
}
