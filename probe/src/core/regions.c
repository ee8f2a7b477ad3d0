// The mapped regions in order of address, since munmap may name any part of any number of them.
#include "probe.h"

static struct wm_block *region_at(uint32_t index) { return &table->blocks[lookup->regions[index]]; }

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

// Regions have an interval of their own: thousands of mapped files must not make the heap's samples less precise.
static void thin(void) {
    lookup->region_interval = lookup->region_interval ? 2 * lookup->region_interval : 2 * MIN_PAGE_SIZE;
    table->header.flags |= WM_BLOCKS_FULL;
    uint32_t kept = 0;
    for (uint32_t index = 0; index < lookup->region_count; index++)
        if (survives_thinning(region_at(index), lookup->region_interval))
            lookup->regions[kept++] = lookup->regions[index];
    lookup->region_count = kept;
}

static void insert(enum wm_block_kind kind, uintptr_t address, uint64_t size, uint64_t weight, uint32_t stack) {
    struct wm_block *block = add_block(kind, address, size, weight, stack);
    if (!block || !survives_thinning(block, lookup->region_interval)) return;
    uint32_t index = first_below(address), *at = &lookup->regions[index];
    memmove(at + 1, at, (lookup->region_count++ - index) * sizeof *at);
    *at = (uint32_t)(block - table->blocks);
    while (lookup->region_count == MAX_REGIONS) thin();
}

void add_region_like(const struct wm_block *model, uintptr_t address, uint64_t size) {
    uint64_t weight = model->weight == model->size ? size : (uint64_t)((double)model->weight / model->size * size);
    cut_regions(address, size); // we missed the munmap of anything that is still listed there
    insert(model->kind, address, size, weight, model->stack);
}

bool overlaps_file(uintptr_t start, uint64_t size) {
    for (uint32_t index = first_below(start + size); index < lookup->region_count; index++) {
        if (region_at(index)->address + region_at(index)->size <= start) break;
        if (region_at(index)->kind == WM_FILE) return true;
    }
    return false;
}

struct wm_block cut_regions(uintptr_t start, uint64_t size) {
    struct wm_block was = {.kind = WM_UNUSED};
    for (uintptr_t end = start + size; size;) {
        uint32_t index = first_below(end), *at = &lookup->regions[index];
        if (index == lookup->region_count || region_at(index)->address + region_at(index)->size <= start) break;
        was = *region_at(index);
        remove_block(region_at(index));
        memmove(at, at + 1, (--lookup->region_count - index) * sizeof *at);
        if (was.address < start) add_region_like(&was, was.address, start - was.address);
        if (was.address + was.size > end) add_region_like(&was, end, was.address + was.size - end);
    }
    return was;
}
