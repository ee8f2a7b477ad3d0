package probeipc

import (
	"time"
	"unsafe"

	"whymem/internal/sys/clock"
)

// WatchObjects has the probe watch new objects of a link's type, from now and for some time.
func (t *Table) WatchObjects(like Link, length time.Duration) {
	base := unsafe.Offsetof(at.control)
	write(t, base+unsafe.Offsetof(at.control.watchedType), like.TypeAddress)
	write(t, base+unsafe.Offsetof(at.control.watchedSize), like.TypeSize)
	write(t, base+unsafe.Offsetof(at.control.watchesObjects), uint64(clock.Monotonic()+length))
}

// WatchedObjects returns those of the last watch. Some may have been freed since.
func (t *Table) WatchedObjects() []Watched {
	return read[Watched](t, nil, unsafe.Offsetof(at.watched), 0, maxWatched)
}
