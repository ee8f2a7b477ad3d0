// torch leaves parts of its structures as malloc gave them, and a kept autograd graph takes over the addresses that are
// still written there. So a scan finds many false ways into a graph, and each leads on to all that came before. These
// functions find the true ones. They know a structure by its C++ type, and a field by its shape, not by its offset.
#include "torch.h"

#include "mappings.h"
#include "sizes.h"

// A node's class is at most this many derivations from Node.
#define MAX_BASES 4
// grad_fn follows the name and the gradient. A node's edges follow its counts and its mutex.
#define META_WORDS 8
#define NODE_WORDS 20
// make_shared puts an object behind its counts.
#define SHARED_COUNTS (2 * WORD)

enum class { OTHER_CLASS, TENSOR_IMPL, AUTOGRAD_META, NODE };

static struct known_class {
    uintptr_t vtable;
    enum class class;
} known[512];
static bool has_torch;

void begin_torch(bool is_imported) {
    has_torch = is_imported;
    if (has_torch) memset(known, 0, sizeof known);
}

// The Itanium ABI: a type_info lies just before the vtable's functions, and has the name and then the only base.
static enum class class_by(uintptr_t vtable) {
    uintptr_t type = library_word(vtable - WORD);
    for (int bases = 0; type && bases <= MAX_BASES; bases++, type = library_word(type + 2 * WORD)) {
        uintptr_t name = library_word(type + WORD);
        if (!library_word(name & ~(WORD - 1))) break;
        if (!bases && !strcmp((char *)name, "N3c1010TensorImplE")) return TENSOR_IMPL;
        if (!strcmp((char *)name, "N5torch8autograd12AutogradMetaE")) return AUTOGRAD_META;
        if (!strcmp((char *)name, "N5torch8autograd4NodeE")) return NODE;
    }
    return OTHER_CLASS;
}

static enum class class_of(uintptr_t object) {
    uintptr_t vtable = has_torch ? heap_word(object) : 0;
    struct known_class *entry = &known[mix(vtable, 0) % COUNT(known)];
    if (vtable && entry->vtable != vtable) *entry = (struct known_class){vtable, class_by(vtable)};
    return vtable ? entry->class : OTHER_CLASS;
}

bool is_tensor_impl(uintptr_t block) { return class_of(block) == TENSOR_IMPL; }

uintptr_t node_in(uintptr_t block) {
    return class_of(block) == NODE ? block : class_of(block + SHARED_COUNTS) == NODE ? block + SHARED_COUNTS : 0;
}

uintptr_t block_of_node(uintptr_t node) {
    if (class_of(node) != NODE) return 0;
    return block_size(node) ? node : block_size(node - SHARED_COUNTS) ? node - SHARED_COUNTS : 0;
}

static uintptr_t first_field(uintptr_t object, size_t bytes, enum class class) {
    for (uintptr_t at = object + WORD; object && at < object + bytes; at += WORD) {
        uintptr_t field = heap_word(at);
        if (field == at + 2 * WORD) at += 3 * WORD; // a short std::string, with its room for text
        else if (class_of(field) == class) return field;
    }
    return 0;
}

bool is_tensor(uintptr_t object) { return first_field(object, sizeof(py_object) + 2 * WORD, TENSOR_IMPL); }

uintptr_t grad_fn_of(uintptr_t tensor) {
    return first_field(first_field(tensor, TENSOR_POINTER_BYTES, AUTOGRAD_META), META_WORDS * WORD, NODE);
}

// They are the node's first std::vector: a start, an end and the end of its room.
struct words edges_of(uintptr_t node) {
    for (uintptr_t at = node + WORD; at < node + NODE_WORDS * WORD; at += WORD) {
        uintptr_t start = heap_word(at), end = heap_word(at + WORD), room = heap_word(at + 2 * WORD);
        if (start < end && end <= room && room - start <= block_size(start)) return (struct words){start, end};
    }
    return (struct words){};
}
