// The locals of a greenlet that waits. From 3.11 its frames are neither objects nor any thread's: they lie in pieces
// of memory that only the greenlet's own record leads to. Without them, what they hold would pass for a native leak.
#include "census.h"

#define WORD sizeof(uintptr_t)
#define RECORD_OFFSET 32 // in the object, from greenlet 2.0
// Each holds 16 KiB of frames, and the default limit on recursion fills about ten.
#define MOST_PIECES 1000

// _PyStackChunk, in words. TOP counts from FRAMES, and is current only in the pieces before the last.
enum { PREVIOUS, SIZE, TOP, FRAMES };

static uintptr_t word_at(uintptr_t base, size_t index) {
    uintptr_t word;
    return base % WORD == 0 && read_word(base + index * WORD, &word) ? word : 0;
}

// The frames are read as native memory is, word by word: from 3.12 their chain leads through a C stack that is gone.
static void scan_pieces(uintptr_t piece, uintptr_t top, uint32_t owner) {
    for (int count = 0; piece && top - piece <= word_at(piece, SIZE) && count < MOST_PIECES; count++) {
        for (uintptr_t at = piece + FRAMES * WORD; at < top && !census_failed(); at += WORD)
            follow_pointer((uintptr_t)untagged(word_at(at, 0)), owner, 1);
        piece = word_at(piece, PREVIOUS);
        top = piece + (FRAMES + word_at(piece, TOP)) * WORD;
    }
}

// The record's layout changes with each version. Somewhere it has the last piece, its top and its end in a row,
// which the piece's own size confirms.
void scan_greenlet(uint32_t id) {
    if (python_minor < 11) return;
    uintptr_t record = word_at(VERTEX(id).address, RECORD_OFFSET / WORD);
    for (size_t i = 0, words = block_size(record) / WORD; i + 2 < words; i++) {
        uintptr_t piece = word_at(record, i), top = word_at(record, i + 1), end = word_at(record, i + 2);
        if (piece && piece < top && top <= end && word_at(piece, SIZE) == end - piece)
            return scan_pieces(piece, top, id);
    }
}
