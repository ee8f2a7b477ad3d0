package guard

import (
	"cmp"
	"slices"
	"time"

	"whymem/internal/limit"
	"whymem/internal/units"
)

// Shares are of the job's capacity: what it has, and what it may still take. Being late costs little, since the job
// would have died anyway, and being early ends a job that would have lived. So the margins are small.
const (
	// Relief begins with this share left.
	reliefShare = 0.25
	// Relief gets this many seconds to show its effect before growth alone stops the job; a full collection of a
	// large program takes about half that.
	reliefPatience = 0.5
	// Relief looks this many times as far ahead, and trusts a rise this many times as soon, so that it comes first.
	reliefReach, reliefHaste = 2, 4

	// The reserve is never used up: the kernel needs some page cache to run anything at all. The job gets its signal
	// at the reserve, and is killed at half of it.
	reserveShare, reserveShareOfLimit = 0.02, 0.01
	smallestReserve, largestReserve   = 4 * units.MiB, 1 * units.GiB
	// A burst moves both lines forward by what it adds in these seconds, up to these shares. A busy machine can keep
	// us waiting for a tenth of a second.
	signalLead, signalLeadShare = 0.5, 0.06
	killLead, killLeadShare     = 0.1, 0.04

	// Mapped pages that stay for this many seconds are ones that shedding cannot drop.
	sheddingTime = 0.5
	// A job that made less than this share of the last rise is not its cause. It allows for 128 ranks on a node.
	blameShare = 1.0 / 200

	// The next reading comes before half the headroom could go at this pace, or at twice the present one.
	plausibleRate             = 4 * units.GiB
	shortestWait, longestWait = 2 * time.Millisecond, 250 * time.Millisecond
)

// reading is the state of one limit, as its enforcer counts.
type reading struct {
	limit.Limit
	used int64
	// own is the part of used that is the job's, and mapped the part that is anybody's mapped files.
	own, mapped int64
	// imported is how much the job grew while it imported libraries, which says nothing of what is to come.
	imported int64
}

// stage is how near a limit is.
type stage int

const (
	far stage = iota
	needsRelief
	needsSignal
	needsKill
)

// assessment is what one reading calls for.
type assessment struct {
	stage    stage
	headroom int64
	rate     float64
	wait     time.Duration
}

// policy decides from the readings of one limit. It reads nothing itself.
type policy struct {
	// A rise that has lasted for trusted seconds gets the signal grace seconds before it would reach the limit.
	grace, trusted float64
	// interrupts is set for a job that lives on after its signal.
	interrupts bool
	approach   approach

	growth               history
	mapped               []point
	lastFar              reading
	nearSince, nearUntil float64
}

// assess adds a reading to the history, and chooses the stage that it calls for. docs/guard.md has the lines as a table.
func (p *policy) assess(now float64, r reading) assessment {
	p.growth.add(now, r.used-r.mapped-r.imported)
	mapped, mappedRate := p.lastingMapped(now, r.mapped)
	headroom := r.Bytes - (r.used - r.mapped + mapped)
	left, capacity, burst := float64(headroom), float64(r.Bytes-(r.used-r.own)), p.growth.burstRate()+mappedRate
	reserve := min(max(reserveShare*capacity, reserveShareOfLimit*float64(r.Bytes), smallestReserve), largestReserve)
	killLine := reserve/2 + min(burst*killLead, killLeadShare*capacity)
	signalLine := reserve + min(burst*signalLead, signalLeadShare*capacity)
	if p.interrupts {
		// Such a job works on near the limit, where any small burst would pass a kill line that moved.
		killLine, signalLine = reserve/2, signalLine+workingRoom(capacity)
	}

	a := assessment{headroom: headroom, rate: burst}
	a.wait = min(max(time.Duration(left/2/max(plausibleRate, 2*burst)*float64(time.Second)), shortestWait), longestWait)
	if early := p.growth.expect(p.grace, p.trusted/reliefHaste).bytes; early > 0 && left < signalLine+reliefReach*early {
		p.nearUntil = now + p.grace // a rise in steps shows only at each new peak
	}
	if left >= max(signalLine, reliefShare*capacity) && now > p.nearUntil {
		p.lastFar, p.nearSince, p.approach = r, now, approach{}
		return a
	}
	ahead := p.growth.expect(p.grace, p.trusted)
	if ahead.rate > 0 {
		a.rate = ahead.rate
	}
	switch {
	case !r.CanKill(): // above memory.high a job is slow, and may still finish
		a.stage, a.wait = needsRelief, longestWait
		return a
	case p.isBystander(r):
		a.stage, a.wait = needsRelief, longestWait
	case left < killLine:
		a.stage = needsKill
	case left < signalLine || (left < killLine+reserve/2+ahead.bytes && now-p.nearSince >= reliefPatience):
		// killLine+reserve/2 is the whole reserve, with the kill's smaller lead for a burst.
		a.stage = needsSignal
	default:
		a.stage = needsRelief
	}
	if p.interrupts {
		a.stage = p.approach.interruptStage(now, a)
	}
	return a
}

// lastingMapped is how much of the mapped files shedding will not drop, and how fast that rises. It is their recent
// minimum, plus the rise of that minimum since then.
func (p *policy) lastingMapped(now float64, mapped int64) (bytes int64, rate float64) {
	for len(p.mapped) > 1 && now-p.mapped[1].at >= 2*sheddingTime {
		p.mapped = p.mapped[1:]
	}
	p.mapped = append(p.mapped, point{now, mapped})
	lowest := func(points []point) point {
		return slices.MinFunc(points, func(a, b point) int { return cmp.Compare(a.bytes, b.bytes) })
	}
	recent := max(slices.IndexFunc(p.mapped, func(reading point) bool { return now-reading.at < sheddingTime })-1, 0)
	lately, earlier := lowest(p.mapped[recent:]), lowest(p.mapped)
	if lately.at > earlier.at {
		rate = float64(lately.bytes-earlier.bytes) / max(lately.at-earlier.at, longestWait.Seconds())
	}
	return min(lately.bytes+int64(rate*(now-lately.at)), mapped), rate
}

// isBystander reports whether others have taken the headroom, and hold more than the job: the kernel would then kill one
// of them, and to stop the job would help nobody.
func (p *policy) isBystander(r reading) bool {
	return r.own < r.used/2 && float64(r.own-p.lastFar.own) < blameShare*float64(r.used-p.lastFar.used)
}
