// What one Python object leads to: other objects by tp_traverse, and native memory by its fields.
#include "objects.h"

#include "greenlets.h"
#include "native.h"

enum fields {
    NO_FIELDS,     // nothing but references, which tp_traverse gives
    OWN_BUFFERS,   // pointers to blocks that hold only such references, or plain data
    DEQUE_BLOCKS,  // a chain of such blocks
    NATIVE_FIELDS, // anything
};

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
    static const char *const containers[] = {"dict", "list", "set", "frozenset", "str", "bytearray", "code", NULL};
    if (is_among(base->name, references_only) || is_subtype(base, "type")) return NO_FIELDS;
    if (!strcmp(base->name, "collections.deque")) return DEQUE_BLOCKS;
    return is_among(base->name, containers) ? OWN_BUFFERS : NATIVE_FIELDS;
}

struct shape {
    const py_type *type;
    int64_t size;
    enum fields fields;
    bool is_capsule, is_greenlet;
};
static struct shape shapes[1024];

static const struct shape *shape_of(const py_type *type) {
    struct shape *shape = &shapes[mix((uintptr_t)type, 0) % COUNT(shapes)];
    if (shape->type != type) {
        const py_type *base = native_base(type);
        // An ASCII string is shorter than its type says, and has no buffer besides itself.
        int64_t size = base == &PyUnicode_Type ? 0 : base->basic_size;
        *shape = (struct shape){type, size, classify(base), !strcmp(base->name, "PyCapsule"),
                                is_subtype(base, "greenlet.greenlet")};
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

void reach_object(py_object *object, uint32_t parent) {
    const struct shape *shape = shape_of(object->type);
    bool is_leaf = !(object->type->flags & COLLECTED) && (shape->fields == NO_FIELDS || !shape->size);
    if (is_leaf) {
        // Most of the heap is text and numbers, and only the sampled ones need a vertex.
        struct target *target = claim((uintptr_t)object, NO_VERTEX, 0);
        if (!target || target->kind == WM_ARENA) return;
        if (target->reach && target->hops) take_from_native(object, target);
        if (target->reach) return;
    }
    uint32_t id = find_vertex((uintptr_t)object);
    if (!id) id = add_vertex((uintptr_t)object, UNTRACKED);
    if (!VERTEX(id).reach) enqueue(id, parent);
}

static int visit(py_object *child, void *parent_id) {
    uint32_t parent = (uint32_t)(uintptr_t)parent_id;
    if (!child) return 0;
    // "instance -> its class -> a class attribute" is not a path that a user would write, so it is tried last.
    if (graph.reach == WM_ROOTED && (py_type *)child == OBJECT(parent)->type) {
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

static void scan_fields(uint32_t id) {
    py_object *object = OBJECT(id);
    struct shape shape = *shape_of(object->type);
    const py_preheader *managed = preheader_of(object);
    if (managed) {
        claim(managed->dict, id, 1);
        claim((uintptr_t)managed->values, id, 1);
    }
    if (shape.is_greenlet) scan_greenlet(id);
    if (shape.fields == DEQUE_BLOCKS) return claim_deque_blocks(id);
    // In libraries, capsules are mostly pybind11's own records: many, and leading to every bound object.
    if (shape.fields == NO_FIELDS || (shape.is_capsule && !graph.in_user_code)) return;
    // Some objects are shorter than their type says, as a datetime without a zone is.
    uintptr_t end = (uintptr_t)object + (size_t)shape.size;
    for (uintptr_t at = (uintptr_t)(object + 1), word; at + WORD <= end && read_word(at, &word); at += WORD) {
        if (shape.fields == OWN_BUFFERS) claim(word, id, 1);
        else follow_pointer(word, id, 1);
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
    scan_fields(id);
}
