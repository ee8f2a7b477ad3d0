package pyframes

const (
	// From 3.10 the interpreter's state has a cache of attribute lookups, and the address of a name picks its entry.
	firstWithCacheByAddress = 10
	cacheEntries            = 4096
	// An entry has a 32-bit version, a name and a value.
	entrySize, entryName = 24, 8
	// The cache's offset is no part of the API, so it is found by its shape. It lies within this much on 3.10 to 3.15.
	searchedState, searchStep = 512 << 10, 4 << 10
	// Nothing is mapped below this address.
	lowestAddress = 64 << 10
)

// TypeCache is where the entries lie, and has none if they were not found. A fork can use a copy of its parent's.
type TypeCache struct {
	interpreter, start uint64
	entries            object
}

// OnlyInTypeCache returns those of some objects to which nothing refers but CPython's cache of attribute lookups.
func (r *Reader) OnlyInTypeCache(cache *TypeCache, objects map[uint64]bool) map[uint64]bool {
	if r.layout.Minor < firstWithCacheByAddress {
		return nil
	}
	r.memory.forget()
	if interpreter := r.memory.word(r.layout.MainThread, stateInterpreter); interpreter != cache.interpreter {
		*cache = r.findTypeCache(interpreter)
	}
	found, entries := map[uint64]bool{}, cache.entries
	if !r.memory.ReadMemory(entries, cache.start) {
		return nil
	}
	for at := int32(0); int(at) < len(entries); at += entrySize {
		if name := entries.word(at + entryName); objects[name] && r.memory.object(name, objectReferences).number(objectReferences) == 1 {
			found[name] = true
		}
	}
	return found
}

func (r *Reader) findTypeCache(interpreter uint64) TypeCache {
	state, read := make(object, searchedState), 0
	for read < len(state) && r.memory.ReadMemory(state[read:read+searchStep], interpreter+uint64(read)) {
		read += searchStep
	}
	// An unused entry has None for its name.
	isEntry := func(at int32) bool {
		return int(at+entrySize) <= read && state.word(at)>>32 == 0 && state.word(at+entryName) >= lowestAddress
	}
	for start := int32(0); int(start) < read; start += 8 {
		end := start
		for isEntry(end) {
			end += entrySize
		}
		if end-start >= cacheEntries*entrySize {
			return TypeCache{interpreter, interpreter + uint64(start), make(object, end-start)}
		}
	}
	return TypeCache{interpreter: interpreter}
}
