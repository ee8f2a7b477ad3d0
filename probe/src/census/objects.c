// What one Python object leads to: other objects by tp_traverse, and native memory by its fields.
#include "objects.h"

#include "greenlets.h"
#include "mappings.h"
#include "native.h"
#include "sizes.h"

enum fields {
    NO_FIELDS,     // nothing but references, which tp_traverse gives
    OWN_BUFFERS,   // pointers to blocks that hold only such references, or plain data
    DEQUE_BLOCKS,  // a chain of such blocks
    ARRAY,         // numpy's
    NATIVE_FIELDS, // anything
};

uintptr_t word_in(const void *base, int64_t offset) {
    uintptr_t word;
    return (uintptr_t)base % WORD == 0 && read_word((uintptr_t)base + (uintptr_t)offset, &word) ? word : 0;
}

py_type *type_of(const void *object) { return (py_type *)word_in(object, offsetof(py_object, type)); }

// An object's type is a type, and a few more steps always lead to `type` itself.
bool is_object(const py_object *object) {
    enum { MAX_METACLASSES = 4 };
    const py_type *metaclass = type_of(type_of(object));
    if (!word_in(object, 0) || !(word_in(metaclass, offsetof(py_type, flags)) & TYPE_SUBCLASS)) return false;
    for (int i = 0; i < MAX_METACLASSES && metaclass != &PyType_Type; i++) metaclass = type_of(metaclass);
    return metaclass == &PyType_Type;
}

// A tuple that was resized leaves its old memory looking alive, with items that have since been freed.
static bool has_dead_item(const py_object *tuple) {
    uintptr_t size = word_in(tuple, offsetof(py_sized, size));
    for (uintptr_t i = 0; i < size; i++, progress.steps++)
        if (!is_object((py_object *)word_in(tuple, layout.tuple_items + (int64_t)(i * WORD)))) return true;
    return false;
}

// Any list of pointers may have a type in second place. So the count must be below the address of anything, or be
// that of an immortal string; the type must head its own MRO; and a collected object without a vertex is on no list.
bool looks_like_object(const py_object *object) {
    enum { LOWEST_ADDRESS = 1 << 22 };
    uintptr_t count = word_in(object, 0);
    if (!count || (count >= LOWEST_ADDRESS && (count != UINT32_MAX || type_of(object) != &PyUnicode_Type)) || !is_object(object))
        return false;
    const void *mro = (void *)word_in(object->type, offsetof(py_type, mro));
    if (word_in(mro, layout.tuple_items) != (uintptr_t)object->type || object->type->flags & TYPE_SUBCLASS) return false;
    if (object->type == &PyTuple_Type && has_dead_item(object)) return false;
    return !(object->type->flags & COLLECTED) || !word_in((const py_gc_link *)object - 1, 0);
}

int traverse(py_object *object, py_visit visit, void *argument) {
    progress.traversing = object->type;
    progress.steps++;
    int result = object->type->traverse(object, visit, argument);
    progress.traversing = NULL;
    return result;
}

const py_preheader *preheader_of(const py_object *object) {
    bool has_one = python->attributes != IN_DICT && (object->type->flags & MANAGED_DICT) && (object->type->flags & HEAP_TYPE);
    return has_one ? (const py_preheader *)object - 1 : NULL;
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names)) names++;
    return *names;
}

// The nearest base that is written in C.
static const py_type *native_base(const py_type *type) {
    const py_type *python_class = (py_type *)layout.instance_type;
    while (type->base && type->traverse == python_class->traverse) type = type->base;
    return type;
}

// The job may give a class of its own any name, so only the types that are written in C count.
bool is_subtype(const py_type *type, const char *name) {
    for (type = native_base(type); type; type = type->base)
        if (!strcmp(type->name, name) && type->basic_size > (int64_t)sizeof(py_object)) return true;
    return false;
}

static enum fields classify(const py_type *base) {
    static const char *const references_only[] = {
        "object", "int", "bool", "float", "bytes", "NoneType", "tuple", "function", "cell", "method", "type", "module",
        "property", "traceback", "frame", "generator", "coroutine", "async_generator", "weakref",
        "weakref.ReferenceType", "weakref.ProxyType", "weakref.CallableProxyType", "weakproxy", "weakcallableproxy",
        "builtin_function_or_method", "method_descriptor", "wrapper_descriptor", "getset_descriptor",
        "member_descriptor", "classmethod", "staticmethod", "instancemethod", NULL};
    static const char *const containers[] = {"dict", "list", "set", "frozenset", "str", "bytearray", "code",
                                             "_thread.lock", "_thread.RLock", NULL};
    if (is_among(base->name, references_only) || is_subtype(base, "type") || strstr(base->name, "cython_function"))
        return NO_FIELDS;
    if (!strcmp(base->name, "collections.deque")) return DEQUE_BLOCKS;
    if (is_subtype(base, "numpy.ndarray")) return ARRAY;
    return is_among(base->name, containers) ? OWN_BUFFERS : NATIVE_FIELDS;
}

struct shape {
    const py_type *type;
    int64_t size;
    enum fields fields;
    bool is_capsule, is_greenlet, is_compiled_function;
};
static struct shape shapes[1024];

static const struct shape *shape_of(const py_type *type) {
    struct shape *shape = &shapes[mix((uintptr_t)type, 0) % COUNT(shapes)];
    if (shape->type != type) {
        const py_type *base = native_base(type);
        // An ASCII string is shorter than its type says, and has no buffer besides itself.
        int64_t size = base == &PyUnicode_Type ? 0 : base->basic_size;
        *shape = (struct shape){type, size, classify(base), !strcmp(base->name, "PyCapsule"),
                                is_subtype(base, "greenlet.greenlet"), strstr(base->name, "cython_function")};
    }
    return shape;
}

void forget_shapes(void) { memset(shapes, 0, sizeof shapes); }

// This is the object's only reference, so a native pointer that got to it first was stale or borrowed.
static void take_from_native(py_object *object, struct target *target) {
    if (object->references != 1 || !(KIND(target->kind) & SAMPLES)) return;
    target->reach = WM_UNREACHED;
    uint32_t id = find_vertex((uintptr_t)object);
    if (VERTEX(id).role == CHUNK) VERTEX(id) = (struct vertex){.address = (uintptr_t)object, .role = UNTRACKED};
}

bool is_leaf(const py_type *type) {
    const struct shape *shape = shape_of(type);
    return !(type->flags & COLLECTED) && (shape->fields == NO_FIELDS || !shape->size);
}

bool is_code(const py_object *object) {
    const py_type *type = object->type;
    return type->flags & TYPE_SUBCLASS || type == &PyFunction_Type || type == &PyCFunction_Type || type == &PyFrame_Type ||
           type == &PyCode_Type || globals_of((py_object *)object) || shape_of(type)->is_compiled_function;
}

static bool is_tracked(const py_object *object) { return object->type->flags & COLLECTED && ((const py_gc_link *)object - 1)->next; }

void reach_object(py_object *object, uint32_t parent) {
    if (is_leaf(object->type)) {
        if (graph.is_partial && graph.is_filter_current && !maybe_tracked((uintptr_t)object)) return;
        // Most of the heap is text and numbers, and only the sampled ones need a vertex.
        struct target *target = claim((uintptr_t)object, NO_VERTEX, 0);
        bool is_sample = target && KIND(target->kind) & SAMPLES;
        if (is_sample && target->reach && target->hops) take_from_native(object, target);
        if (is_sample ? target->reach : !graph.samples_earlier || !weight_by_address((uintptr_t)object, block_size((uintptr_t)object))) return;
    }
    if (graph.is_partial && is_code(object)) return;
    uint32_t id = find_vertex((uintptr_t)object);
    if (!id) id = add_vertex((uintptr_t)object, graph.is_partial && is_tracked(object) ? TRACKED : UNTRACKED);
    if (graph.is_partial && VERTEX(id).role != CHUNK) VERTEX(id).external++;
    if (!VERTEX(id).reach) enqueue(id, parent);
    else if (VERTEX(id).role == UNTRACKED) meet_again(id, parent);
}

static int visit(py_object *child, void *parent_id) {
    uint32_t parent = (uint32_t)(uintptr_t)parent_id;
    if (!child) return 0;
    // "instance -> its class -> a class attribute" is not a path that a user would write, so it is tried last. Nor is
    // one through a method or a closure, by which a callback of the current item would lead to a library's whole registry.
    bool is_own_class = (py_type *)child == OBJECT(parent)->type;
    bool is_bound_class = child->type->flags & TYPE_SUBCLASS && (OBJECT(parent)->type == &PyCell_Type || is_subtype(OBJECT(parent)->type, "method"));
    if (graph.reach == WM_ROOTED && (is_own_class || is_bound_class)) {
        VERTEX(find_vertex((uintptr_t)child)).is_deferred = true;
        return 0;
    }
    reach_object(child, parent);
    return 0;
}

// The unused part of a block holds whatever was there before, so only the links are followed.
static void claim_deque_blocks(uint32_t id) {
    const py_deque *deque = (py_deque *)OBJECT(id);
    for (py_deque_block *block = deque->first; block; block = block == deque->last ? NULL : block->next)
        claim((uintptr_t)block, id, 1);
}

bool has_foreign_data(const py_array *array) { return array->base && shape_of(array->base->type)->is_capsule; }

static size_t bytes_of(const py_array *array) {
    size_t bytes = 0;
    for (int i = 0; i < array->dimensions; i++) {
        size_t extent = (size_t)(array->shape[i] * (array->strides[i] < 0 ? -array->strides[i] : array->strides[i]));
        if (!array->shape[i]) return 0; // it still keeps its base
        if (extent > bytes) bytes = extent;
    }
    return bytes;
}

// An array shows the collector nothing. Its data is never scanned: numpy leaves it, and the block of its shape, as
// malloc gave them, and the stale pointers there would make a short-lived array hold a library's leak.
static void expand_array(uint32_t id) {
    const py_array *array = (py_array *)OBJECT(id);
    size_t bytes = bytes_of(array);
    claim_buffer((uintptr_t)array->data, bytes, id, has_foreign_data(array));
    claim((uintptr_t)array->shape, id, 1);
    if (array->dtype) reach_object(&array->dtype->head, id);
    if (array->base) return reach_object(array->base, id);
    // A record may have objects among its fields.
    if (!array->dtype || (array->dtype->kind != 'O' && array->dtype->kind != 'V')) return;
    for (size_t at = 0; at + WORD <= bytes; at += WORD, progress.steps++) {
        py_object *item = (py_object *)word_in(array->data, (int64_t)at);
        if (in_heap((uintptr_t)item) && (array->dtype->kind == 'O' || looks_like_object(item))) reach_object(item, id);
    }
}

// Some objects are shorter than their type says, as a datetime without a zone is.
#define EACH_FIELD(at, word, id, shape)                                                                                \
    for (uintptr_t at = ADDRESS(id) + sizeof(py_object), word;                                                         \
         at + WORD <= ADDRESS(id) + (size_t)(shape).size && read_word(at, &word); at += WORD)

void scan_fields(uint32_t id) {
    struct shape shape = *shape_of(OBJECT(id)->type);
    // An OrderedDict's nodes hold no data, and every module of torch has a dozen.
    if (graph.is_partial && OBJECT(id)->type->flags & DICT_SUBCLASS) return;
    if (shape.is_greenlet) scan_greenlet(id);
    // In libraries, capsules are mostly pybind11's own records: many, and leading to every bound object.
    if (shape.is_capsule && !graph.in_user_code) return;
    EACH_FIELD(at, word, id, shape) {
        if (!in_heap(word)) continue;
        uint32_t known = find_vertex(word);
        if (known && graph.is_partial && VERTEX(known).role != CHUNK) continue; // tp_traverse may have counted this field
        bool is_untracked = known ? VERTEX(known).role == UNTRACKED : looks_like_object((py_object *)word);
        // Text and numbers stay weakly held, so that a true reference can take them from a borrowed pointer.
        if (is_untracked && !is_leaf(((py_object *)word)->type)) reach_object((py_object *)word, id);
        else follow_field(at, id, 1);
    }
}

static void expand_fields(uint32_t id) {
    struct shape shape = *shape_of(OBJECT(id)->type);
    const py_preheader *managed = preheader_of(OBJECT(id));
    if (managed) {
        claim(managed->dict, id, 1);
        claim((uintptr_t)managed->values, id, 1);
    }
    switch (shape.fields) {
    case NO_FIELDS: return;
    case DEQUE_BLOCKS: return claim_deque_blocks(id);
    case ARRAY: return expand_array(id);
    case OWN_BUFFERS: EACH_FIELD(at, word, id, shape) claim(word, id, 1); return;
    case NATIVE_FIELDS: return graph.defers_scans ? (void)(*APPEND(uint32_t, graph.unscanned) = id) : scan_fields(id);
    }
}

void expand(uint32_t id) {
    if (VERTEX(id).role == CHUNK) return scan_chunk(id);
    py_object *object = OBJECT(id), *key;
    claim((uintptr_t)object, id, 0);
    bool is_plain_container = object->type == &PyDict_Type || object->type == &PyTuple_Type;
    if (VERTEX(id).role == TRACKED || is_plain_container) traverse(object, visit, (void *)(uintptr_t)id);
    // A dict of strings does not show its keys to the collector.
    if (object->type->flags & DICT_SUBCLASS)
        for (int64_t at = 0; PyDict_Next(object, &at, &key, NULL);) reach_object(key, id);
    expand_fields(id);
}

// The object's own block and its buffers. Native structures are left out, since they have vertices of their own.
void visit_own_blocks(uint32_t id, void (*visit_block)(uintptr_t address, size_t size, uint32_t id)) {
    struct shape shape = *shape_of(OBJECT(id)->type);
    const py_array *array = (py_array *)OBJECT(id);
    const py_preheader *managed = preheader_of(OBJECT(id));
    uintptr_t start = managed ? (uintptr_t)managed : ADDRESS(id) - (shape.type->flags & COLLECTED ? sizeof(py_gc_link) : 0);
    visit_block(start, block_size(start), id);
    if (shape.fields == ARRAY && (!array->base || has_foreign_data(array))) visit_block((uintptr_t)array->data, bytes_of(array), id);
    if (shape.fields == OWN_BUFFERS) EACH_FIELD(at, word, id, shape) if (!find_vertex(word)) visit_block(word, block_size(word), id);
}

void drain(void) {
    for (size_t next = 0; next < graph.queue.count; next++) expand(ITEMS(uint32_t, graph.queue)[next]);
    graph.queue.count = 0;
}
