// The live blocks: an index by address, totals by stack, and thinning when there are too many.
#include "probe.h"

static uint64_t no_blocks[FILTER_SIZE / 64]; // never written, so it takes no memory
uint64_t *filter = no_blocks;
uint32_t last_serial;

void reset_filter(void) { filter = no_blocks; }

static void count_in_cell(uint32_t cell, int change) {
    uint8_t *count = &lookup->cell_samples[cell];
    if (*count < UINT8_MAX) *count += change; // a saturated counter is never decremented
    uint64_t *word = &lookup->filter[cell / 64], bit = 1ULL << cell % 64;
    PUBLISH(*word, *count ? *word | bit : *word & ~bit);
}

static void count_in_filter(uintptr_t address, int change) {
    count_in_cell(filter_cell(address), change);
    count_in_cell(second_cell(address), change);
}

static uint32_t *head_of(uintptr_t address) {
    return &lookup->block_heads[mix(address, 0) % COUNT(lookup->block_heads)];
}

// Keeps each stack's total at the last peak without visiting every stack at every peak: a stack saves its total
// the first time that it changes after one.
static void charge(const struct wm_block *block, int64_t bytes) {
    if (block->kind != WM_MALLOC && block->kind != WM_MAPPED && block->kind != WM_ARENA) return;
    uint32_t request = LOAD(table->control.peak_request);
    if (request != lookup->peak_request) {
        lookup->peak_request = request;
        lookup->peak = lookup->live;
        table->header.epoch++;
    }
    struct wm_node *node = &table->nodes[block->stack];
    if (node->epoch != table->header.epoch) {
        node->at_peak = node->live;
        node->epoch = table->header.epoch;
    }
    node->live += bytes;
    lookup->live += bytes;
    if (lookup->live > lookup->peak) {
        table->header.peak_stack = block->stack;
        lookup->peak = lookup->live;
        table->header.epoch++;
    }
}

struct wm_block *find_block(uintptr_t address, unsigned kinds) {
    for (uint32_t slot = *head_of(address); slot; slot = table->blocks[slot].next) {
        struct wm_block *block = &table->blocks[slot];
        if (block->address == address && (KIND(block->kind) & kinds)) return block;
    }
    return NULL;
}

bool is_live(uint32_t slot, uint32_t serial) {
    return LOAD(table->blocks[slot].kind) != WM_UNUSED && table->blocks[slot].serial == serial;
}

// Checks a hit of the filter without the lock. Returns false if a removal ran meanwhile, since the walk may be wrong.
bool surely_untracked(uintptr_t address) {
    uint32_t before = LOAD(lookup->removals);
    if (before % 2) return false;
    for (uint32_t slot = LOAD(*head_of(address)); slot; slot = LOAD(table->blocks[slot].next))
        if (LOAD(table->blocks[slot].address) == address || LOAD(lookup->removals) != before) return false;
    return LOAD(lookup->removals) == before;
}

void remove_block(struct wm_block *block) {
    PUBLISH(lookup->removals, lookup->removals + 1);
    uint32_t slot = (uint32_t)(block - table->blocks);
    uint32_t *link = head_of(block->address);
    while (*link && *link != slot) link = &table->blocks[*link].next;
    PUBLISH(*link, block->next);
    if (KIND(block->kind) & SAMPLES) {
        count_in_filter(block->address, -1);
        lookup->samples--;
        table->header.sparse_samples -= block->weight == WM_SPARSE_WEIGHT;
    }
    charge(block, -(int64_t)block->weight);
    PUBLISH(block->kind, WM_UNUSED);
    PUBLISH(block->next, lookup->free_list);
    PUBLISH(lookup->removals, lookup->removals + 1);
    lookup->free_list = slot;
    table->header.changes++;
}

// Sampling points lie along a stream of allocated bytes, at gaps drawn evenly from half to one and a half intervals.
// A block weighs one interval for each point in it, which is unbiased. A block so large that it must hold a point
// weighs its own size, and leaves the countdown alone.
uint64_t weigh_at(uint64_t *countdown, uint64_t cost, uint64_t interval) {
    if (cost >= interval + interval / 2) return cost;
    if (!*countdown) {
        // A new thread starts at a random place in a gap; with a whole gap, brief threads would never be sampled.
        uint64_t a = random_below(interval), b = random_below(interval);
        *countdown = 1 + (random_below(2) ? a / 2 : interval / 2 + (a < b ? a : b));
    }
    uint64_t weight = 0;
    for (; *countdown <= cost; weight += interval) *countdown += interval / 2 + random_below(interval);
    *countdown -= cost;
    return weight;
}

// A sample lighter than the new interval survives with probability weight/interval and then weighs the interval,
// which leaves every stack's expected total as it was.
bool survives_thinning(struct wm_block *block, uint64_t interval) {
    if (block->weight >= interval) return true;
    if (random_below(interval) >= block->weight) {
        remove_block(block);
        return false;
    }
    charge(block, (int64_t)(interval - block->weight));
    block->weight = interval;
    return true;
}

static void thin(void) {
    uint64_t interval = table->header.interval *= 2;
    for (uint32_t slot = 1; slot < table->header.blocks; slot++)
        if (KIND(table->blocks[slot].kind) & SAMPLES) survives_thinning(&table->blocks[slot], interval);
}

struct wm_block *add_block(enum wm_block_kind kind, uintptr_t address, uint64_t size, uint64_t weight, uint32_t stack) {
    bool is_sample = KIND(kind) & SAMPLES;
    // An entry at this address means that we missed its free, as when a signal handler freed it.
    struct wm_block *stale = find_block(address, is_sample ? SAMPLES : KIND(kind));
    if (stale) remove_block(stale);

    uint32_t slot = lookup->free_list;
    if (slot) {
        lookup->free_list = table->blocks[slot].next;
    } else if (table->header.blocks < WM_BLOCKS) {
        slot = table->header.blocks++;
    } else {
        table->header.flags |= WM_BLOCKS_FULL;
        return NULL;
    }
    if (!self.tid) self.tid = (uint32_t)SYSCALL(SYS_gettid);
    uint32_t *head = head_of(address);
    struct wm_block *block = &table->blocks[slot];
    // surely_untracked may still be reading these two of the slot's last block.
    PUBLISH(block->address, address);
    PUBLISH(block->next, *head);
    block->size = size;
    block->weight = weight;
    block->stack = stack;
    block->thread = self.origin;
    block->tid = self.tid;
    block->serial = ++table->header.serial;
    block->object_size = 0;
    PUBLISH(last_serial, block->serial);
    PUBLISH(block->kind, (uint16_t)kind);
    PUBLISH(*head, slot);
    charge(block, (int64_t)weight);
    table->header.changes++;
    if (is_sample) {
        count_in_filter(address, 1);
        table->header.sparse_samples += weight == WM_SPARSE_WEIGHT;
        if (++lookup->samples > MAX_SAMPLES) thin();
    }
    return block;
}
