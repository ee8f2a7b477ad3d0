package suite

import (
	"sort"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
)

// minPruned is the number of spans below which it is not worth looking for those that have no block left.
const minPruned = 1024

// span has the blocks whose serials are above after, up to the next span's. One without a name is outside any test.
type span struct {
	record.Span
	after uint32
}

// spans are a process's, in order. Only those that may have a live block are kept.
type spans struct {
	list    []span
	pruneAt int
}

func (s *spans) begin(next record.Span, serial uint32, hasCutStacks bool) {
	if last := len(s.list) - 1; last >= 0 && s.list[last].after == serial {
		s.list = s.list[:last]
	} else if last >= 0 {
		s.list[last].HasCutStacks = hasCutStacks
	}
	s.list = append(s.list, span{next, serial})
}

// dropRunning leaves out the blocks of a span that never ended, which it may well have been using.
func (s *spans) dropRunning() { s.list[len(s.list)-1].Span = record.Span{} }

// of returns the place of the span that allocated a block, or -1 if none did.
func (s *spans) of(block *probeipc.Block) int {
	at := sort.Search(len(s.list), func(i int) bool { return s.list[i].after >= block.Serial }) - 1
	if at < 0 || s.list[at].Name == "" || kinds[block.Kind] == "" {
		return -1
	}
	return at
}

// prune keeps the recorder's memory flat over any number of tests.
func (s *spans) prune(blocks []probeipc.Block) {
	if len(s.list) < max(s.pruneAt, minPruned) {
		return
	}
	isUsed := map[int]bool{len(s.list) - 1: true}
	for i := range blocks {
		isUsed[s.of(&blocks[i])] = true
	}
	var left []span
	for at, span := range s.list {
		if isUsed[at] || span.Name == "" {
			left = append(left, span)
		}
	}
	s.list, s.pruneAt = left, 2*len(left)
}
