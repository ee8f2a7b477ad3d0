// Copies of the native stack, for whymem to unwind. An unwinder in the job would need the loader's lock.
//
// A copy takes the place of one whose block has been freed. So the few places fill with blocks that stay, and then
// the copying stops.
#include "probe.h"

// A copy takes about 2 microseconds. This bounds a round in which no block stays.
#define COPIES_PER_ROUND 50000
// The usual size of a stack. Any farther from its top is the stack of a coroutine or a signal handler.
#define DEEPEST_STACK (8 << 20)

// Returns 0 unless `sp` is on this thread's own stack, which no other thread can unmap during the copy.
static size_t words_above(uintptr_t sp) {
    if (!self.stack_top && SYSCALL(SYS_gettid) == SYSCALL(SYS_getpid)) self.stack_top = table->header.image;
    if (sp >= self.stack_top || self.stack_top - sp > DEEPEST_STACK) return 0;
    if (!self.stack_checked) self.stack_checked = self.stack_top & -(uintptr_t)MIN_PAGE_SIZE;
    for (; self.stack_checked > sp; self.stack_checked -= MIN_PAGE_SIZE)
        if (!readable(self.stack_checked - WORD)) return 0; // the guard page
    size_t words = (self.stack_top - sp) / WORD;
    return words < WM_STACK_WORDS ? words : WM_STACK_WORDS;
}

// Not memcpy: a job's AddressSanitizer would report the padding between its variables.
__attribute__((no_sanitize("address"))) static NOINLINE void copy_into(size_t place, const struct wm_block *block) {
    struct wm_stack_copy *copy = &table->stack_copies[place];
    PUBLISH(copy->serial, 0);
    uintptr_t pc, sp, fp;
#ifdef __x86_64__
    __asm__ volatile("lea 0(%%rip), %0; mov %%rsp, %1; mov %%rbp, %2" : "=r"(pc), "=r"(sp), "=r"(fp));
#else
    __asm__ volatile("adr %0, .; mov %1, sp; mov %2, x29" : "=r"(pc), "=r"(sp), "=r"(fp));
#endif
    size_t words = words_above(sp);
    for (size_t i = 0; i < words; i++) table->stack_words[place][i] = ((const uintptr_t *)sp)[i];
    *copy = (struct wm_stack_copy){(uint32_t)(block - table->blocks), 0, lookup->copy_round, (uint32_t)words, pc, sp, fp};
    if (words) PUBLISH(copy->serial, block->serial);
}

void copy_stack_of(const struct wm_block *block) {
    uint32_t round = (uint32_t)LOAD(table->control.copy_round);
    if (round != lookup->copy_round) lookup->copy_round = round, lookup->stack_copies = 0;
    if (!round || lookup->stack_copies == COPIES_PER_ROUND) return;
    for (size_t place = 0; place < WM_STACK_COPIES; place++) {
        const struct wm_stack_copy *copy = &table->stack_copies[place];
        if (copy->round == round && is_live(copy->slot, copy->serial)) continue;
        lookup->stack_copies++;
        copy_into(place, block);
        return;
    }
}
