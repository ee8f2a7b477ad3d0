package suite

import (
	"slices"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
)

// The probe samples small Python objects only while pymalloc's arenas grow. After one large test there is room for
// millions that it would never see. Python counts them all, so the difference is what was missed.

const (
	// A smaller change is within the error of a few samples, and waits until it adds up.
	smallestObjectChange = 16_384
	// usualObjectSize is that of a short string or a small tuple. The sampled objects are no guide: most are of imports.
	usualObjectSize = 64
)

// rise is the unsampled objects that one span added, less those that have gone since.
type rise struct {
	span    record.Span
	objects int64
}

type unsampled struct {
	// total is Python's count for the coming boundary, or 0. level is the unsampled part at the last change.
	total, level int64
	hasLevel     bool
	rises        []rise
}

// NoteObjects gives Python's count of its blocks, at the boundary that comes next.
func (r *Runner) NoteObjects(total int64) { r.unsampled.total = total }

func sampledObjects(blocks []probeipc.Block) (objects int64) {
	for i := range blocks {
		if b := &blocks[i]; b.Kind == probeipc.Small && b.ObjectSize > 0 {
			objects += int64(b.Weight / uint64(b.ObjectSize))
		}
	}
	return objects
}

// follow charges a rise to the span that has ended. A count does not say whose objects a fall was of. They are taken
// to be those of fixtures that were torn down, and then the newest.
func (u *unsampled) follow(ended record.Span, blocks []probeipc.Block, fixtures []record.Fixture) {
	if u.total == 0 {
		return
	}
	change := u.total - sampledObjects(blocks) - u.level
	u.total = 0
	if u.hasLevel && max(change, -change) < smallestObjectChange {
		return
	}
	if change > 0 && u.hasLevel && ended.Name != "" {
		u.rises = append(u.rises, rise{ended, change})
	}
	u.level, u.hasLevel = u.level+change, true
	isTornDown := func(span record.Span) bool {
		return span.IsFixture() && !slices.ContainsFunc(fixtures, func(f record.Fixture) bool { return f.Name == span.Name })
	}
	for _, isFirst := range []bool{true, false} {
		for i := len(u.rises) - 1; i >= 0 && change < 0; i-- {
			if gone := min(u.rises[i].objects, -change); !isFirst || isTornDown(u.rises[i].span) {
				u.rises[i].objects, change = u.rises[i].objects-gone, change+gone
			}
		}
	}
	u.rises = slices.DeleteFunc(u.rises, func(r rise) bool { return r.objects == 0 })
}

func (r *Runner) unsampledLeft() (left []record.Unsampled) {
	for _, rise := range r.unsampled.rises {
		left = append(left, record.Unsampled{Span: r.named(rise.span), Bytes: rise.objects * usualObjectSize})
	}
	return left
}
