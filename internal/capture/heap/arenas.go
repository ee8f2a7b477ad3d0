package heap

import (
	"encoding/binary"
	"math"

	"whymem/internal/capture/probeipc"
	"whymem/internal/units"
)

const (
	// maxPools puts the standard error of the used share under three points. One pool in each 512 KiB keeps it under
	// 3 MiB, so a small heap takes fewer reads.
	maxPools, minPools = 256, 16
	bytesPerRead       = 512 * units.KiB
	poolsPerArena      = 64
	// Objects can die without any arena changing, so the share is read again after this many seconds.
	arenaRefresh = 1.0
)

// arenaUse is the share of pymalloc's resident arenas that live objects fill.
type arenaUse struct {
	share   float64
	at      float64
	arenas  int64
	changes uint64
}

// measureArenas reads the headers of a spread of pools. Their layout has not changed since Python 2.3: the count of
// blocks in use comes first, and the size class at byte 36.
func (r *Reader) measureArenas(p *Process) {
	h, use := p.heap, &p.arenas
	// Under a twentieth more arenas cannot move the share by more than its error.
	grown := distance(h.arenas, use.arenas) > use.arenas/20
	if h.arenas == 0 || (h.importing && use.share > 0) || (!grown && (r.Tree.Now-use.at < arenaRefresh || use.changes == h.changes)) {
		return
	}
	var arenas []*slot
	for i := range h.slots {
		if h.slots[i].Kind == probeipc.Arena {
			arenas = append(arenas, &h.slots[i])
		}
	}
	pools := len(arenas) * poolsPerArena
	var used, capacity float64
	for i := range min(max(int(h.arenas/bytesPerRead), minPools), maxPools, pools) {
		// Steps of the golden ratio spread evenly, and fall in step with no pattern of the job's.
		_, place := math.Modf(float64(i) * math.Phi)
		pool := int(place * float64(pools))
		arena := arenas[pool/poolsPerArena]
		size := arena.Size / poolsPerArena
		address := (arena.Address+size-1)&^(size-1) + uint64(pool%poolsPerArena)*size
		var header [48]byte
		if address+size > arena.Address+arena.Size || !p.Handle.ReadMemory(header[:], address) {
			continue
		}
		blocks, class := binary.NativeEndian.Uint32(header[0:]), binary.NativeEndian.Uint32(header[36:])
		if isTouched := binary.NativeEndian.Uint32(header[44:]) != 0; isTouched {
			used += min(float64(blocks)*float64(class+1)*16, float64(size))
			capacity += float64(size)
		}
	}
	*use = arenaUse{share: use.share, at: r.Tree.Now, arenas: h.arenas, changes: h.changes}
	if capacity > 0 {
		use.share = max(math.Round(used/capacity*1000), 1) / 1000
	}
}
