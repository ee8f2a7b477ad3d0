// The mapped regions in order of address, since munmap may name any part of any number of them.
#include "probe.h"

static struct wm_block *region_at(uint32_t place) { return &table->blocks[lookup->regions[place]]; }

// The order is downward, as the kernel hands addresses out, so most new regions go at the end.
static uint32_t first_below(uintptr_t address) {
    uint32_t low = 0, high = lookup->region_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (region_at(middle)->address < address) high = middle;
        else low = middle + 1;
    }
    return low;
}

// Regions have an interval of their own: thousands of large files must not cost the heap's samples their precision.
static void thin(void) {
    lookup->region_interval = lookup->region_interval ? 2 * lookup->region_interval : 2 * SMALLEST_PAGE;
    table->header.flags |= WM_BLOCKS_FULL;
    uint32_t kept = 0;
    for (uint32_t place = 0; place < lookup->region_count; place++)
        if (survives_thinning(region_at(place), lookup->region_interval))
            lookup->regions[kept++] = lookup->regions[place];
    lookup->region_count = kept;
}

static void insert(enum wm_block_kind kind, uintptr_t address, uint64_t size, uint64_t weight, uint32_t stack) {
    struct wm_block *block = add_block(kind, address, size, weight, stack);
    if (!block || !survives_thinning(block, lookup->region_interval)) return;
    uint32_t place = first_below(address), *at = &lookup->regions[place];
    memmove(at + 1, at, (lookup->region_count++ - place) * sizeof *at);
    *at = (uint32_t)(block - table->blocks);
    while (lookup->region_count == MAX_REGIONS) thin();
}

void add_region_like(const struct wm_block *model, uintptr_t address, uint64_t size) {
    uint64_t weight = model->weight == model->size ? size : (uint64_t)((double)model->weight / model->size * size);
    cut_regions(address, size); // whatever was there has gone unseen
    insert(model->kind, address, size, weight, model->stack);
}

struct wm_block cut_regions(uintptr_t start, uint64_t size) {
    struct wm_block was = {.kind = WM_UNUSED};
    for (uintptr_t end = start + size; size;) {
        uint32_t place = first_below(end), *at = &lookup->regions[place];
        if (place == lookup->region_count || region_at(place)->address + region_at(place)->size <= start) break;
        was = *region_at(place);
        remove_block(region_at(place));
        memmove(at, at + 1, (--lookup->region_count - place) * sizeof *at);
        if (was.address < start) add_region_like(&was, was.address, start - was.address);
        if (was.address + was.size > end) add_region_like(&was, end, was.address + was.size - end);
    }
    return was;
}
