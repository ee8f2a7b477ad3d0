package ledger

import (
	"cmp"
	"maps"
	"slices"

	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// The names of accounts that have no site.
const (
	UnsampledObjects = "small Python objects"
	UnsurveyedFiles  = "pages of files not yet surveyed"
	UnsurveyedShared = "shared memory not yet surveyed"
)

type groupKey struct {
	origin  Place
	command string
}

// subtotalKey identifies what one process has in one account, from sources of one kind.
type subtotalKey struct {
	account *Account
	kind    record.Kind
}

type subtotal struct {
	subtotalKey
	bytes int64
}

// lastAmount is the latest amount from one source, with the index of its subtotal.
type lastAmount struct {
	record.Amount
	index int
}

// processState is one process's state while the samples are replayed.
type processState struct {
	*Member
	amounts   map[record.Source]*lastAmount
	subtotals []subtotal // in order, so that sums come out the same in every run
	indexes   map[subtotalKey]int
	// remainders are the accounts of what has no site, once they exist.
	remainders [6]*Account
	// earlier is the most that can be left of what it had before the probe.
	earlier float64
	threads map[*Threads]int
	// predecessor is from a sibling that had ended when it began.
	copies, predecessor copyReadings
	last                int // its last sample
}

type builder struct {
	*Ledger
	accounts     map[Key]*Account
	groups       map[groupKey]*SpawnGroup
	threads      map[Place]*Threads
	states       map[int]*processState
	files        map[int]record.FileUsage
	fileAccounts map[int]*Account
	fileOrder    []int
	// starts has the line behind each stack that started a process or a thread.
	starts        map[record.StackID]Place
	earlierCopies map[siblings]copyReadings

	foldedGroups   map[groupKey]bool
	foldedAccounts map[Key]bool
}

type sourceKey struct {
	record.Source
	group *SpawnGroup
}

// Build replays a recording.
func Build(recording *record.Recording) *Ledger {
	l := &Ledger{Recording: recording, Members: map[int]*Member{}, sourceAccounts: map[sourceKey]*Account{}, isInPool: map[record.StackID]bool{}}
	for _, sample := range recording.Samples {
		l.Times = append(l.Times, sample.Time)
	}
	l.Burst, l.SummedRSS, l.SummedAnon, l.Steps = l.NewSeries(), l.NewSeries(), l.NewSeries(), l.NewSeries()
	b := &builder{
		Ledger: l, accounts: map[Key]*Account{}, groups: map[groupKey]*SpawnGroup{}, threads: map[Place]*Threads{},
		states: map[int]*processState{}, files: map[int]record.FileUsage{}, fileAccounts: map[int]*Account{},
		starts: map[record.StackID]Place{}, earlierCopies: map[siblings]copyReadings{},
	}
	b.planGroups()
	for at, sample := range recording.Samples {
		for _, usage := range sample.Processes {
			state := b.stateOf(usage.ID, at)
			state.last = at
			state.noteCopies(usage, sample.Time-recording.Samples[state.First].Time)
		}
	}
	b.planAccounts()
	for at, sample := range recording.Samples {
		for _, usage := range sample.Processes {
			b.addProcess(at, usage)
		}
		b.addFiles(at, sample)
		for _, usage := range sample.Processes {
			if state := b.states[usage.ID]; state != nil && state.last == at {
				b.passOnCopies(state)
				delete(b.states, usage.ID)
			}
		}
	}
	b.attachCensuses()
	b.buildGPUs()
	l.Total = l.Sum(l.Accounts)
	l.addGuardsReading()
	l.Peak = l.findPeak()
	return l
}

func (b *builder) account(key Key) *Account {
	if b.accounts[key] == nil {
		b.accounts[key] = &Account{Key: key, Bytes: b.NewSeries()}
		b.Accounts = append(b.Accounts, b.accounts[key])
	}
	return b.accounts[key]
}

func (b *builder) addBytes(at int, key Key, bytes float64) {
	if bytes > 0 {
		b.account(key).Bytes[at] += bytes
	}
}

func (b *builder) startOf(stack record.StackID) Place {
	if _, known := b.starts[stack]; !known {
		origin, _ := OriginOf(b.Frames, stack)
		b.starts[stack] = origin.Site
	}
	return b.starts[stack]
}

func (b *builder) groupKeyOf(process record.Process) groupKey {
	key := groupKey{b.startOf(process.Origin), process.Program()}
	if process.Forked && key.origin == (Place{}) {
		key.command += " (forked)"
	}
	return key
}

func (b *builder) stateOf(id, at int) *processState {
	if b.states[id] != nil {
		return b.states[id]
	}
	process := b.Processes[id]
	key := b.groupKeyOf(process)
	if b.foldedGroups[key] {
		key = groupKey{command: OtherPrograms}
		if b.groups[key] == nil {
			process.Origin = 0 // or its stack would be shown for the whole group
		}
	}
	if b.groups[key] == nil {
		b.groups[key] = &SpawnGroup{Origin: key.origin, Stack: process.Origin, Command: key.command, Forked: process.Forked, Count: b.NewSeries()}
		b.Groups = append(b.Groups, b.groups[key])
	}
	member := &Member{Process: process, Group: b.groups[key], First: at}
	member.Group.Members = append(member.Group.Members, member)
	b.Members[id] = member
	b.states[id] = &processState{Member: member, earlier: float64(process.Earlier)}
	return b.states[id]
}

func (b *builder) threadsOf(stack record.StackID) *Threads {
	site := b.startOf(stack)
	if b.threads[site] == nil && len(b.Threads) >= b.maxSeries()/seriesPerThreads {
		site, stack = Place{}, 0
	}
	if b.threads[site] == nil {
		b.threads[site] = &Threads{Origin: site, Stack: stack, Count: b.NewSeries()}
		b.Threads = append(b.Threads, b.threads[site])
	}
	return b.threads[site]
}

var accountKinds = map[record.Kind]Kind{
	record.Arena: ArenaSlack, record.ThreadStack: Stacks, record.Static: LibraryData,
}

func (b *builder) keyOf(group *SpawnGroup, source record.Source) Key {
	stack := b.Frames.Stack(source.Stack)
	origin, inLibraryImport := OriginOf(b.Frames, source.Stack, source.Thread, group.StarterOf(stack))
	key := Key{Kind: cmp.Or(accountKinds[source.Kind], Live), Origin: origin, Group: group, CUDA: libraries.CUDAPartOf(b.LibraryOf(source.Stack))}
	switch {
	case key.Kind == Live && inLibraryImport:
		key.Kind = Imported
	case key.Kind == LibraryData && len(stack) > 0:
		key.Name = stack[len(stack)-1].Library
	case key.Kind == Live && source.Kind == record.Mapped:
		key.Name = string(record.Mapped)
	}
	key.IsSingle = key.Kind == Live && b.Frames[source.Stack].IsSingle
	if source.Thread != 0 {
		key.Thread = b.startOf(source.Thread)
	}
	return key
}

func (b *builder) accountOf(group *SpawnGroup, source record.Source) *Account {
	if account := b.sourceAccounts[sourceKey{source, group}]; account != nil {
		return account
	}
	if source.Thread != 0 {
		if threads := b.threadsOf(source.Thread); threads.Target == "" {
			threads.Target = targetOf(b.Frames.Stack(source.Stack), "threading.py")
		}
	}
	if group.Target == "" && group.Stack != 0 {
		group.Target = targetOf(b.Frames.Stack(source.Stack), "multiprocessing/process.py")
	}
	account := b.account(b.folded(b.keyOf(group, source)))
	b.sourceAccounts[sourceKey{source, group}] = account
	if source.Kind == record.Mapped {
		b.isInPool[source.Stack] = true
	}
	return account
}

func (b *builder) updateAmounts(state *processState, amounts []record.Amount) {
	if state.amounts == nil && len(amounts) > 0 {
		state.amounts, state.indexes, state.threads = map[record.Source]*lastAmount{}, map[subtotalKey]int{}, map[*Threads]int{}
	}
	for _, amount := range amounts {
		last := state.amounts[amount.Source]
		if last == nil {
			last = &lastAmount{index: state.indexOf(subtotalKey{b.accountOf(state.Group, amount.Source), amount.Kind})}
			state.amounts[amount.Source] = last
		}
		entry := &state.subtotals[last.index]
		if account := entry.account; amount.Bytes > account.stackBytes {
			account.Stack, account.stackBytes = amount.Stack, amount.Bytes
		}
		entry.bytes += amount.Bytes - last.Bytes
		if amount.Kind == record.ThreadStack {
			state.threads[b.threadsOf(amount.Stack)] += amount.Count - last.Count
		}
		last.Amount = amount
	}
}

func (s *processState) indexOf(entry subtotalKey) int {
	if _, known := s.indexes[entry]; !known {
		s.indexes[entry] = len(s.subtotals)
		s.subtotals = append(s.subtotals, subtotal{subtotalKey: entry})
	}
	return s.indexes[entry]
}

// addProcess adds one process's memory to the accounts. The total is the kernel's; the samples only split it.
func (b *builder) addProcess(at int, usage record.Usage) {
	state := b.states[usage.ID]
	if at == state.First {
		state.predecessor = b.earlierCopies[siblings{state.Group, state.Parent}]
	}
	b.updateAmounts(state, usage.Heap)
	var tracked, arenas, small float64
	for _, entry := range state.subtotals {
		bytes := entry.bytes
		switch entry.kind {
		case record.Small:
			small += float64(bytes)
			continue
		case record.Arena:
			arenas += float64(bytes)
		}
		tracked += float64(bytes)
	}
	own, copied := float64(usage.Anon+usage.Swap-usage.Inherited), 0.0
	if usage.Inherited > 0 {
		// A fork's new blocks may lie in heap that it inherited, where the kernel sees them as copies.
		copied = max(min(state.copiedAt(usage), float64(usage.Anon+usage.Swap))-max(tracked-max(own, 0), 0), 0)
		own = max(own, tracked)
	}
	scale := min(own/max(tracked, 1), 1)
	used := min(small, arenas)
	if usage.ArenaUse > 0 {
		used = min(usage.ArenaUse, 1) * arenas
	}
	warmUp := min(copied, trend.ForkWarmUp)
	for _, entry := range state.subtotals {
		bytes := float64(entry.bytes) * scale
		switch entry.kind {
		case record.Small:
			bytes *= min(used/max(small, 1), 1)
		case record.Arena:
			bytes *= 1 - used/max(arenas, 1)
		}
		entry.account.Bytes[at] += bytes
		if entry.account.Kind == Imported {
			warmUp += bytes
		}
	}
	state.WarmUp = max(state.WarmUp, warmUp)
	group := state.Group
	rest := max(own-tracked, 0)
	earlier := min(rest, state.earlier)
	if tracked > 0 {
		state.earlier = earlier
	}
	rest -= earlier
	outside := rest
	if state.Probed {
		outside = min(float64(usage.Outside), rest)
	}
	// Heap fragmentation: what is resident, is in no live block, and fits in the allocator's heaps.
	slack := rest - outside
	for i, remainder := range [len(state.remainders)]struct {
		kind  Kind
		name  string
		bytes float64
	}{
		{Live, UnsampledObjects, (used - small) * scale}, {HeapSlack, cmp.Or(state.Allocator, "glibc"), slack},
		{Unexplained, "", outside}, {Copied, "", copied}, {PageTables, "", float64(usage.Tables)}, {Earlier, "", earlier},
	} {
		if remainder.bytes <= 0 {
			continue
		}
		if state.remainders[i] == nil {
			state.remainders[i] = b.account(Key{Kind: remainder.kind, Group: group, Name: remainder.name})
		}
		state.remainders[i].Bytes[at] += remainder.bytes
	}

	for len(state.Own) <= at-state.First {
		state.Own = append(state.Own, own+copied)
	}
	group.Count[at]++
	state.PeakRSS = max(state.PeakRSS, usage.Anon+usage.File+usage.Shmem+usage.Burst)
	for threads, count := range state.threads {
		threads.Count[at] += float64(count)
	}
	b.SummedRSS[at] += float64(usage.Anon + usage.File + usage.Shmem)
	b.SummedAnon[at] += float64(usage.Anon)
	b.Burst[at] = max(b.Burst[at], float64(usage.Burst))
	b.Steps[at] = max(b.Steps[at], float64(usage.Steps))
}

var fileKinds = map[record.FileKind]Kind{record.SharedFile: Shared, record.DataFile: DataFiles}

func (b *builder) addFiles(at int, sample record.Sample) {
	for _, usage := range sample.Files {
		b.files[usage.ID] = usage
		if usage.Bytes == 0 {
			delete(b.files, usage.ID)
		}
	}
	if len(sample.Files) > 0 {
		b.fileOrder = slices.AppendSeq(b.fileOrder[:0], maps.Keys(b.files))
		slices.Sort(b.fileOrder)
	}
	var filePages, sharedMapped float64
	stillMapped := b.stillMapped(sample)
	for _, id := range b.fileOrder {
		usage, account := b.files[id], b.fileAccount(id)
		if account.Kind == DataFiles {
			usage.Bytes, usage.Summed = int64(stillMapped*float64(usage.Bytes)), int64(stillMapped*float64(usage.Summed))
		}
		account.Bytes[at] += float64(usage.Bytes)
		account.Files = max(account.Files, usage.Count)
		if account.Kind != Libraries {
			account.Summed[at] += float64(usage.Summed)
		}
		if account.Kind == Shared {
			sharedMapped += float64(min(usage.Bytes, usage.Summed))
		} else {
			filePages += float64(usage.Bytes)
		}
	}
	// The job has at least as many pages as any one of its processes, even if the surveys have not seen them yet.
	var maxFile, maxShared float64
	for _, usage := range sample.Processes {
		maxFile, maxShared = max(maxFile, float64(usage.File)), max(maxShared, float64(usage.Shmem))
	}
	if maxShared == 0 {
		maxFile -= sharedMapped // old kernels count shared memory as files
	}
	b.addBytes(at, Key{Kind: Libraries, Name: UnsurveyedFiles}, maxFile-filePages)
	b.addBytes(at, Key{Kind: Shared, Name: UnsurveyedShared}, maxShared-sharedMapped)
}

// stillMapped is the share of the data files' pages that the sample's processes can have. A survey may be older than the
// end of a process that had them.
func (b *builder) stillMapped(sample record.Sample) float64 {
	var resident, surveyed int64
	for _, usage := range sample.Processes {
		resident += usage.File
	}
	for _, id := range b.fileOrder {
		if b.fileAccount(id).Kind == DataFiles {
			surveyed += b.files[id].Bytes
		}
	}
	if resident == 0 { // every program has some, so this kernel does not count them
		return 1
	}
	return min(float64(resident)/float64(max(surveyed, 1)), 1)
}

func (b *builder) fileKeyOf(id int) Key {
	file := b.Files[id]
	origin, _ := OriginOf(b.Frames, file.Stack)
	key := Key{Kind: cmp.Or(fileKinds[file.Kind], Libraries), Origin: origin, Name: file.Pattern}
	switch {
	case key.Kind == Libraries || libraries.IsNVIDIADevice(file.Path):
		key.Kind, key.CUDA = Libraries, libraries.CUDAPartOf(file.Path)
	case key.Kind == Shared:
		key.CUDA = libraries.CUDAPartOf(b.LibraryOf(file.Stack))
	}
	return key
}

func (b *builder) fileAccount(id int) *Account {
	if b.fileAccounts[id] == nil {
		file, account := b.Files[id], b.account(b.folded(b.fileKeyOf(id)))
		if account.Path == "" {
			account.Path, account.Stack = file.Path, file.Stack
		}
		account.Mappers = append(account.Mappers, file.Mappers...)
		if account.Summed == nil && account.Kind != Libraries {
			account.Summed = b.NewSeries()
		}
		b.fileAccounts[id] = account
	}
	return b.fileAccounts[id]
}
