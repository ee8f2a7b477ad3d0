package guard

import (
	"slices"
	"testing"

	"whymem/internal/limit"
	"whymem/internal/units"
)

func TestInterruptsComeWithEachApproachAndTheKillLast(t *testing.T) {
	p, now, used := policy{trusted: shortestTrusted.Seconds(), interrupts: true}, 0.0, int64(100*units.MiB)
	// move goes to a size by a MiB each 20 ms, or until something is done, and then rests for some seconds.
	move := func(mebibytes int64) (done []stage) {
		read := func() {
			now += 0.02
			if s := p.assess(now, reading{Limit: limit.Limit{Bytes: 1000 * units.MiB}, used: used, own: used}).stage; s >= needsSignal {
				done = append(done, s)
			}
		}
		for used = min(used, mebibytes*units.MiB); used < mebibytes*units.MiB && len(done) == 0; read() {
			used += units.MiB
		}
		for i := 0; i < 200 && !slices.Contains(done, needsKill); i++ {
			read()
		}
		return done
	}
	want := func(what string, got []stage, wanted ...stage) {
		t.Helper()
		if !slices.Equal(got, wanted) {
			t.Fatalf("%s, at %s: stages %v, want %v", what, units.Bytes(used), got, wanted)
		}
	}
	want("a load that fits", move(900))
	want("a leak", move(1000), needsSignal)
	want("a look around", move(used/units.MiB+10))
	want("after freeing", move(300))
	want("the leak again", move(1000), needsSignal)
	var all []stage
	for !slices.Contains(all, needsKill) && used < 1000*units.MiB {
		all = append(all, move(1000)...)
	}
	if len(all) < 3 || all[len(all)-1] != needsKill || used < 985*units.MiB {
		t.Errorf("a job that goes on got %v, the last at %s", all, units.Bytes(used))
	}
}
