package heap

import (
	"math/rand/v2"
	"testing"
)

func TestCoverAgreesWithABitmap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var taken spans
		var bitmap [256]bool
		for range 30 {
			start := random.Uint64N(224)
			added, want := span{start, start + 1 + random.Uint64N(32)}, uint64(0)
			for at := added.start; at < added.end; at++ {
				if !bitmap[at] {
					bitmap[at], want = true, want+1
				}
			}
			if got := taken.cover(added); got != want {
				t.Fatalf("%v gave %d fresh bytes, want %d; now %v", added, got, want, taken)
			}
			for at, want := range bitmap {
				if _, found := taken.find(uint64(at)); found != want {
					t.Fatalf("%v holds %d: %v", taken, at, found)
				}
			}
		}
	}
}
