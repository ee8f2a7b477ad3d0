package procfs

// Sharing says how much of a process's anonymous memory is its own, in bytes.
type Sharing struct {
	Proportional int64 // each page divided among the processes that map it
	Private      int64 // dirty pages that no other process maps
}

// Sharing reads /proc/PID/smaps_rollup, or all of smaps before Linux 5.3. Either holds up the process's own mmap
// calls for about 12 ms a GiB.
func (p *Process) Sharing() (Sharing, error) {
	var sharing Sharing
	isSplit := false
	err := p.fs.eachLine(p.path+"smaps_rollup", func(line []byte) {
		switch key, size := keyed(line); string(key) {
		case "Pss_Anon":
			sharing.Proportional, isSplit = size, true
		case "Private_Dirty":
			sharing.Private = size
		}
	})
	if err == nil && isSplit {
		return sharing, nil
	}
	sharing = Sharing{}
	err = p.eachRegion(func(r region) {
		if r.anonymous > 0 {
			sharing.Proportional += r.anonShare()
			sharing.Private += r.private
		}
	})
	return sharing, err
}

// Overcount is how a process's RSS exceeds its true share, in bytes.
type Overcount struct {
	Anon  int64 // what other processes count of its anonymous pages too
	Lazy  int64 // anonymous pages that were freed with MADV_FREE, which the kernel may drop
	Files int64 // no excess, but its share of the pages of files and shared memory
}

// Overcount costs as much as Sharing.
func (p *Process) Overcount() (Overcount, error) {
	var over Overcount
	var anonymous, proportional, proportionalAnon int64
	isSplit := false
	err := p.fs.eachLine(p.path+"smaps_rollup", func(line []byte) {
		switch key, size := keyed(line); string(key) {
		case "Pss":
			proportional = size
		case "Pss_Anon":
			proportionalAnon, isSplit = size, true
		case "Anonymous":
			anonymous = size
		case "LazyFree":
			over.Lazy = size
		}
	})
	if err != nil || !isSplit {
		anonymous, proportional, proportionalAnon = 0, 0, 0
		err = p.eachRegion(func(r region) {
			anonymous, proportional, proportionalAnon = anonymous+r.anonymous, proportional+r.proportional, proportionalAnon+r.anonShare()
		})
	}
	over.Anon, over.Files = anonymous-proportionalAnon, proportional-proportionalAnon
	return over, err
}

// region is one mapping of /proc/PID/smaps.
type region struct{ resident, proportional, private, anonymous int64 }

func (r region) anonShare() int64 {
	return int64(float64(r.proportional) * float64(r.anonymous) / float64(r.resident))
}

// eachRegion visits the mappings that have resident pages.
func (p *Process) eachRegion(visit func(region)) error {
	var r region
	return p.fs.eachLine(p.path+"smaps", func(line []byte) {
		switch key, size := keyed(line); string(key) {
		case "Rss":
			r.resident = size
		case "Pss":
			r.proportional = size
		case "Private_Dirty":
			r.private = size
		case "Anonymous": // after the other three
			r.anonymous = size
			if r.resident > 0 {
				visit(r)
			}
		}
	})
}
