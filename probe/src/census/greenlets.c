// The locals of a suspended greenlet. From 3.11 its frames are neither objects nor any thread's: they lie in chunks
// that only the greenlet's own record leads to. Without them, what they hold would look like a native leak.
#include "greenlets.h"

#include "mappings.h"
#include "native.h"
#include "sizes.h"

#define RECORD_OFFSET 32 // in the object, from greenlet 2.0
// Each holds 16 KiB of frames, and the default limit on recursion fills about ten.
#define MAX_CHUNKS 1000

#define CHUNK_FIELD(chunk, name) heap_word((chunk) + offsetof(py_stack_chunk, name))

// The frames are read as native memory is, word by word: from 3.12 their chain leads through a C stack that is gone.
static void scan_frames(uintptr_t chunk, uintptr_t top, uint32_t owner) {
    for (int count = 0; chunk && top - chunk <= CHUNK_FIELD(chunk, size) && count < MAX_CHUNKS; count++) {
        for (uintptr_t at = chunk + sizeof(py_stack_chunk); at < top; at += WORD)
            follow_pointer((uintptr_t)untagged(heap_word(at)), owner, 1);
        chunk = CHUNK_FIELD(chunk, previous);
        top = chunk + sizeof(py_stack_chunk) + CHUNK_FIELD(chunk, top) * WORD;
    }
}

// The record's layout changes with each version. Somewhere it has the last chunk, its top and its end in a row,
// which the chunk's own size confirms.
void scan_greenlet(uint32_t id) {
    if (frames_are_objects()) return;
    uintptr_t record = heap_word(ADDRESS(id) + RECORD_OFFSET), record_end = record + block_size(record);
    for (uintptr_t at = record; at + 2 * WORD < record_end; at += WORD) {
        uintptr_t chunk = heap_word(at), top = heap_word(at + WORD), end = heap_word(at + 2 * WORD);
        if (chunk && chunk < top && top <= end && CHUNK_FIELD(chunk, size) == end - chunk)
            return scan_frames(chunk, top, id);
    }
}
