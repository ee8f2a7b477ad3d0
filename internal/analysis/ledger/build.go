package ledger

import (
	"cmp"
	"maps"
	"slices"

	"whymem/internal/analysis/libraries"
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

// posting is what one process has in one account, from sources of one kind.
type posting struct {
	account *Account
	kind    record.Kind
}

type balance struct {
	posting
	bytes int64
}

// lastAmount is the latest from one source, with its place among the balances.
type lastAmount struct {
	record.Amount
	place int
}

// book is one process's state while the samples are replayed.
type book struct {
	*Member
	amounts  map[record.Source]*lastAmount
	balances []balance // in order, so that sums come out the same in every run
	places   map[posting]int
	// remainders are the accounts of what has no site, once they exist.
	remainders [5]*Account
	threads    map[*Threads]int
	copies     []copyReading
	last       int // its last sample
}

type builder struct {
	*Ledger
	accounts  map[Key]*Account
	groups    map[groupKey]*SpawnGroup
	threads   map[Place]*Threads
	books     map[int]*book
	files     map[int]record.FileUsage
	fileKeys  map[int]*Account
	fileOrder []int
	// starts has the line behind each stack that started a process or a thread.
	starts map[record.StackID]Place

	foldedGroups   map[groupKey]bool
	foldedAccounts map[Key]bool
}

type sourceKey struct {
	record.Source
	group *SpawnGroup
}

// Build replays a recording.
func Build(recording *record.Recording) *Ledger {
	l := &Ledger{Recording: recording, Members: map[int]*Member{}, postings: map[sourceKey]*Account{}}
	for _, sample := range recording.Samples {
		l.Times = append(l.Times, sample.Time)
	}
	l.Burst, l.SummedRSS, l.SummedAnon, l.Steps = l.NewSeries(), l.NewSeries(), l.NewSeries(), l.NewSeries()
	b := &builder{
		Ledger: l, accounts: map[Key]*Account{}, groups: map[groupKey]*SpawnGroup{}, threads: map[Place]*Threads{},
		books: map[int]*book{}, files: map[int]record.FileUsage{}, fileKeys: map[int]*Account{},
		starts: map[record.StackID]Place{},
	}
	b.planGroups()
	for at, sample := range recording.Samples {
		for _, usage := range sample.Processes {
			book := b.bookOf(usage.ID, at)
			book.last = at
			book.noteCopies(usage)
		}
	}
	b.planAccounts()
	for at, sample := range recording.Samples {
		for _, usage := range sample.Processes {
			b.postProcess(at, usage)
		}
		b.postFiles(at, sample)
		for _, usage := range sample.Processes {
			if book := b.books[usage.ID]; book != nil && book.last == at {
				delete(b.books, usage.ID)
			}
		}
	}
	b.attachCensuses()
	b.buildGPUs()
	l.Total = l.Sum(l.Accounts)
	return l
}

func (b *builder) account(key Key) *Account {
	if b.accounts[key] == nil {
		b.accounts[key] = &Account{Key: key, Bytes: b.NewSeries()}
		b.Accounts = append(b.Accounts, b.accounts[key])
	}
	return b.accounts[key]
}

func (b *builder) post(at int, key Key, bytes float64) {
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

func (b *builder) bookOf(id, at int) *book {
	if b.books[id] != nil {
		return b.books[id]
	}
	process := b.Processes[id]
	key := b.groupKeyOf(process)
	if b.foldedGroups[key] {
		if key = (groupKey{command: OtherPrograms}); b.groups[key] == nil {
			process.Origin = 0 // it would stand for all of them
		}
	}
	if b.groups[key] == nil {
		b.groups[key] = &SpawnGroup{Origin: key.origin, Stack: process.Origin, Command: key.command, Forked: process.Forked, Count: b.NewSeries()}
		b.Groups = append(b.Groups, b.groups[key])
	}
	member := &Member{Process: process, Group: b.groups[key], First: at}
	member.Group.Members, b.Members[id] = append(member.Group.Members, member), member
	b.books[id] = &book{Member: member}
	return b.books[id]
}

func (b *builder) threadsOf(stack record.StackID) *Threads {
	site := b.startOf(stack)
	if b.threads[site] == nil && len(b.Threads) >= b.mostSeries()/seriesPerThreads {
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
	if source.Thread != 0 {
		key.Thread = b.startOf(source.Thread)
	}
	return key
}

func (b *builder) accountOf(group *SpawnGroup, source record.Source) *Account {
	if account := b.postings[sourceKey{source, group}]; account != nil {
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
	b.postings[sourceKey{source, group}] = account
	return account
}

func (b *builder) takeAmounts(book *book, amounts []record.Amount) {
	if book.amounts == nil && len(amounts) > 0 {
		book.amounts, book.places, book.threads = map[record.Source]*lastAmount{}, map[posting]int{}, map[*Threads]int{}
	}
	for _, amount := range amounts {
		last := book.amounts[amount.Source]
		if last == nil {
			last = &lastAmount{place: book.placeOf(posting{b.accountOf(book.Group, amount.Source), amount.Kind})}
			book.amounts[amount.Source] = last
		}
		entry := &book.balances[last.place]
		if account := entry.account; amount.Bytes > account.stackBytes {
			account.Stack, account.stackBytes = amount.Stack, amount.Bytes
		}
		entry.bytes += amount.Bytes - last.Bytes
		if amount.Kind == record.ThreadStack {
			book.threads[b.threadsOf(amount.Stack)] += amount.Count - last.Count
		}
		last.Amount = amount
	}
}

func (b *book) placeOf(entry posting) int {
	if _, known := b.places[entry]; !known {
		b.places[entry], b.balances = len(b.balances), append(b.balances, balance{posting: entry})
	}
	return b.places[entry]
}

// postProcess takes its totals from the kernel and only its shares from the samples.
func (b *builder) postProcess(at int, usage record.Usage) {
	book := b.books[usage.ID]
	b.takeAmounts(book, usage.Heap)
	var tracked, arenas, small float64
	for _, entry := range book.balances {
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
		copied = max(book.copiedAt(usage)-max(tracked-own, 0), 0)
		own = max(own, tracked)
	}
	scale := min(own/max(tracked, 1), 1)
	used := min(small, arenas)
	if usage.ArenaUse > 0 {
		used = min(usage.ArenaUse, 1) * arenas
	}
	for _, entry := range book.balances {
		bytes := float64(entry.bytes) * scale
		switch entry.kind {
		case record.Small:
			bytes *= min(used/max(small, 1), 1)
		case record.Arena:
			bytes *= 1 - used/max(arenas, 1)
		}
		entry.account.Bytes[at] += bytes
	}
	group := book.Group
	rest := max(own-tracked, 0)
	outside := rest
	if book.Probed {
		outside = min(float64(usage.Outside), rest)
	}
	for i, remainder := range [len(book.remainders)]struct {
		kind  Kind
		name  string
		bytes float64
	}{
		{Live, UnsampledObjects, (used - small) * scale}, {HeapSlack, cmp.Or(book.Allocator, "glibc"), rest - outside},
		{Unexplained, "", outside}, {Copied, "", copied}, {PageTables, "", float64(usage.Tables)},
	} {
		if remainder.bytes <= 0 {
			continue
		}
		if book.remainders[i] == nil {
			book.remainders[i] = b.account(Key{Kind: remainder.kind, Group: group, Name: remainder.name})
		}
		book.remainders[i].Bytes[at] += remainder.bytes
	}

	for len(book.Own) <= at-book.First {
		book.Own = append(book.Own, own+copied)
	}
	group.Count[at]++
	for threads, count := range book.threads {
		threads.Count[at] += float64(count)
	}
	b.SummedRSS[at] += float64(usage.Anon + usage.File + usage.Shmem)
	b.SummedAnon[at] += float64(usage.Anon)
	b.Burst[at] = max(b.Burst[at], float64(usage.Burst))
	b.Steps[at] = max(b.Steps[at], float64(usage.Steps))
}

var fileKinds = map[record.FileKind]Kind{record.SharedFile: Shared, record.DataFile: DataFiles}

func (b *builder) postFiles(at int, sample record.Sample) {
	for _, usage := range sample.Files {
		if b.files[usage.ID] = usage; usage.Bytes == 0 {
			delete(b.files, usage.ID)
		}
	}
	if len(sample.Files) > 0 {
		b.fileOrder = slices.AppendSeq(b.fileOrder[:0], maps.Keys(b.files))
		slices.Sort(b.fileOrder)
	}
	var filePages, sharedMapped float64
	for _, id := range b.fileOrder {
		usage, account := b.files[id], b.fileAccount(id)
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
	// The job has at least as many as any one of its processes, whatever the surveys have got round to.
	var mostFile, mostShared float64
	for _, usage := range sample.Processes {
		mostFile, mostShared = max(mostFile, float64(usage.File)), max(mostShared, float64(usage.Shmem))
	}
	if mostShared == 0 {
		mostFile -= sharedMapped // old kernels count shared memory as files
	}
	b.post(at, Key{Kind: Libraries, Name: UnsurveyedFiles}, mostFile-filePages)
	b.post(at, Key{Kind: Shared, Name: UnsurveyedShared}, mostShared-sharedMapped)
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
	if b.fileKeys[id] == nil {
		file, account := b.Files[id], b.account(b.folded(b.fileKeyOf(id)))
		if account.Path == "" {
			account.Path, account.Stack = file.Path, file.Stack
		}
		if account.Summed == nil && account.Kind != Libraries {
			account.Summed = b.NewSeries()
		}
		b.fileKeys[id] = account
	}
	return b.fileKeys[id]
}
