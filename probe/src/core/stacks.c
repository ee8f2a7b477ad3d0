// Stacks and the names in them, each stored once.
#include "probe.h"

// operator new and std::string are a few small frames deep; a longer search would mostly meet stale addresses.
#define CALLER_SEARCH_WORDS 96
// A frame this small, as operator new's is, has no room for a stale address that looks like its return address.
#define SMALL_FRAME_WORDS 4

static char phase[128];

// An entry is the offset of the next one in its chain, then the text and a NUL. Offset 0 is the empty text.
uint32_t intern_in(const struct text_pool *pool, const char *text) {
    size_t length = strlen(text);
    if (!length) return 0;
    uint64_t hash = length;
    for (size_t i = 0; i < length; i++) hash = hash * 31 + (unsigned char)text[i];
    uint32_t *head = &pool->heads[mix(hash, 0) % pool->head_count];
    for (uint32_t at = *head; at; memcpy(&at, pool->text + at - sizeof at, sizeof at))
        if (!strcmp(pool->text + at, text)) return at;

    uint32_t at = *pool->used + sizeof *head;
    if (at + length + 1 > pool->capacity) return 0;
    memcpy(pool->text + at - sizeof *head, head, sizeof *head);
    memcpy(pool->text + at, text, length + 1);
    PUBLISH(*pool->used, (uint32_t)(at + length + 1));
    return *head = at;
}

uint32_t intern_text(const char *text) {
    struct text_pool pool = {table->text, WM_TEXT, &table->header.text, lookup->text_heads, COUNT(lookup->text_heads)};
    uint32_t at = intern_in(&pool, text);
    if (!at && *text) table->header.flags |= WM_STACKS_FULL;
    return at;
}

// When the tree is full, a new stack gets the id of its longest prefix that is in the tree.
uint32_t intern_node(uint32_t parent, uint32_t file, uint32_t function, uint32_t line, uintptr_t address) {
    uint64_t hash = mix(mix((uint64_t)parent << 32 | line, (uint64_t)file << 32 | function), address);
    uint32_t *head = &lookup->node_heads[hash % COUNT(lookup->node_heads)];
    for (uint32_t id = *head; id; id = table->nodes[id].next) {
        const struct wm_node *node = &table->nodes[id];
        if (node->parent == parent && node->line == line && node->file == file && node->function == function &&
            node->address == address)
            return id;
    }
    uint32_t id = table->header.nodes;
    if (id == WM_NODES) {
        table->header.flags |= WM_STACKS_FULL;
        return parent;
    }
    table->nodes[id] = (struct wm_node){
        .address = address, .parent = parent, .file = file, .function = function, .line = line, .next = *head};
    PUBLISH(table->header.nodes, id + 1);
    return *head = id;
}

static const struct wm_code_range *code_at(uintptr_t address) {
    const struct wm_code_range *code = table->control.code;
    uint64_t low = 0, high = LOAD(table->control.code_ranges);
    if (high > WM_CODE_RANGES) return NULL;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (address < code[middle].start) high = middle;
        else if (address >= code[middle].end) low = middle + 1;
        else return &code[middle];
    }
    return NULL;
}

// "libstdc++" would be the answer for every C++ library, so look up the stack for the code that called it.
// Unwinders take the loader's lock, which can deadlock here; the nearest return address is nearly as good.
__attribute__((no_sanitize("address"))) static uintptr_t past_runtime(uintptr_t caller) {
    const struct wm_code_range *code = code_at(caller);
    if (!code || !code->is_runtime) return caller;
    // A caller's frame has one size. Once that is known, the next return address is found even in a library that was
    // loaded a moment ago, whose constructors run before whymem has listed it.
    static struct { uintptr_t caller; int words; } frames[32];
    __typeof__(&frames[0]) frame = &frames[mix(caller, 0) % COUNT(frames)];
    int passed = -1;
    const uintptr_t *word = __builtin_frame_address(0);
    for (int i = 0; i < CALLER_SEARCH_WORDS; i++, word++) {
        if ((uintptr_t)word % MIN_PAGE_SIZE == 0 && !readable((uintptr_t)word)) break;
        if (*word == caller) passed = i;
        if (passed < 0 || passed == i) continue;
        code = code_at(*word);
        if (code && (frame->caller != caller || i - passed < frame->words))
            *frame = (__typeof__(*frame)){caller, i - passed};
        bool is_new_code = !code && frame->caller == caller && i - passed == frame->words &&
                           frame->words <= SMALL_FRAME_WORDS && readable(*word);
        if (is_new_code || (code && !code->is_runtime)) return *word;
    }
    return caller;
}

static uint32_t stack_from(uint32_t root, uintptr_t caller) {
    uint32_t stack = python_stack(root);
    return caller ? intern_node(stack, 0, 0, 0, past_runtime(caller)) : stack;
}

uint32_t current_stack(uintptr_t caller) {
    return stack_from(phase[0] ? intern_node(0, 0, intern_text(phase), 0, 0) : 0, caller);
}

// A pool replaces its workers from a thread of its own, where the user's line is the one that started that thread.
uint32_t stack_with_origin(uintptr_t caller) {
    return self.origin ? stack_from(self.origin, caller) : current_stack(caller);
}

void set_phase(const char *name) { strncpy(phase, name, sizeof phase - 1); }
