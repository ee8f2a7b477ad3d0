// Writes out the path from a root to each labelled block. It records the names of types, variables and attributes;
// never a value, and so never the key of an ordinary dict.
#include "paths.h"

#include "frames.h"
#include "objects.h"
#include "torch.h"

// A longer path is a linked structure, and its beginning is enough to name it.
#define MAX_PATH_LINKS 24

static uint32_t link_heads[4096], name_heads[1024];
static uint8_t link_depths[WM_LINKS];

// The table's other text needs the lock, which a snapshot must not take.
static uint32_t intern_name(const char *name) {
    struct text_pool names = {table->census_text, WM_CENSUS_TEXT, &table->header.census.text, name_heads, COUNT(name_heads)};
    return intern_in(&names, name);
}

uint32_t name_from(py_object *string) {
    char name[MAX_NAME];
    utf8_of(string, name, sizeof name);
    return intern_name(name);
}

static uint32_t link_of(uint32_t id) { return VERTEX(id).is_linked ? VERTEX(id).link : 0; }

static bool is_namespace(uint32_t id) {
    uint32_t parent = VERTEX(id).parent;
    if (VERTEX(id).is_globals) return true;
    if (!parent || VERTEX(parent).role > UNTRACKED || OBJECT(id)->type != &PyDict_Type) return false;
    const py_object *owner = OBJECT(parent);
    if (preheader_of(owner)) return preheader_of(owner)->dict == ADDRESS(id);
    return owner->type->dict_offset > 0 && FIELD(py_object *, owner, owner->type->dict_offset) == OBJECT(id);
}

static uint32_t namespace_edge(py_object *dict, const py_object *child) {
    py_object *key, *value;
    for (int64_t at = 0; PyDict_Next(dict, &at, &key, &value); progress.steps++)
        if (value == child) return name_from(key);
    return 0;
}

// Slots, and the members of C types.
static uint32_t member_edge(py_object *parent, const py_object *child) {
    for (const py_type *type = parent->type; type; type = type->base)
        for (const py_member *member = type->members; member && member->name; member++)
            if ((member->type == OBJECT_MEMBER || member->type == REQUIRED_OBJECT_MEMBER) && member->offset > 0 &&
                member->offset < parent->type->basic_size && FIELD(py_object *, parent, member->offset) == child)
                return intern_name(member->name);
    return 0;
}

// An instance's attributes, while it keeps them without a dict. Lowers `count` to as many as there is room for.
static py_object **attribute_values(py_object *instance, int64_t *count) {
    const py_preheader *managed = preheader_of(instance);
    if (python->attributes == OWN_POINTER) return managed->values;
    if (python->attributes == TAGGED_POINTER) return managed->dict & 1 ? (py_object **)(managed->dict + 1) : NULL;
    py_inline_values *inlined = (py_inline_values *)((char *)instance + instance->type->basic_size);
    if (!(instance->type->flags & INLINE_VALUES) || !inlined->is_valid) return NULL;
    if (*count > inlined->capacity) *count = inlined->capacity;
    return inlined->values;
}

// From 3.11 the class keeps the names of those attributes. Asking for __dict__ would create one, and even looking
// an attribute up would change the interpreter's caches.
static uint32_t attribute_edge(py_object *parent, const py_object *child) {
    py_dict_keys *keys = layout.type_keys > 0 && preheader_of(parent) ? FIELD(py_dict_keys *, parent->type, layout.type_keys) : NULL;
    if (!keys) return 0;
    int64_t count = keys->entries;
    py_object **entries = (py_object **)(keys->indexes + (1 << keys->index_bytes_log2));
    py_object **values = attribute_values(parent, &count);
    for (int64_t i = 0; values && i < count; i++)
        if (values[i] == child) return name_from(entries[2 * i]);
    return 0;
}

static uint32_t edge_name(uint32_t parent, const py_object *child) {
    if (!parent || VERTEX(parent).role >= THREAD) return 0;
    if (VERTEX(parent).role == FRAME) return name_from(name_of_local((void *)ADDRESS(parent), child));
    if (is_namespace(parent)) return namespace_edge(OBJECT(parent), child);
    uint32_t name = member_edge(OBJECT(parent), child);
    return name ? name : attribute_edge(OBJECT(parent), child);
}

static int find_code(py_object *child, void *found) {
    if (child && child->type == &PyFunction_Type) child = PyFunction_GetCode(child);
    if (!child || child->type != &PyCode_Type) return 0;
    *(py_object **)found = child;
    return 1;
}

static uint32_t code_name(py_object *code) {
    return code ? name_from(FIELD(py_object *, code, layout.code_name)) : 0;
}

// The number of elements, and whether they are another array's.
static void describe_array(const py_array *array, struct wm_link *link) {
    link->length = 1;
    for (int i = 0; i < array->dimensions; i++) link->length *= (uint64_t)array->shape[i];
    if (array->base && !has_foreign_data(array)) link->kind = WM_VIEW;
}

// From 3.12 the interpreter's table owns its strings. Each is both a key and that key's value.
static bool is_interned(py_object *object) {
    py_object *key = object, *value = object;
    if (object->type == &PyDict_Type && !PyDict_Next(object, &(int64_t){0}, &key, &value)) return false;
    return key == value && key->type == &PyUnicode_Type && ((py_string *)key)->interned;
}

static void describe_object(uint32_t id, struct wm_link *link) {
    py_object *object = OBJECT(id), *code = NULL;
    const py_type *type = object->type;
    link->type = intern_name(type->name);
    if (type->flags & HEAP_TYPE && !(type->flags & TYPE_SUBCLASS)) link->module = name_from(dict_entry(type->dict, "__module__"));
    link->type_address = (uintptr_t)type;
    link->type_size = (uint64_t)type->basic_size;
    if (is_namespace(id)) {
        link->kind = VERTEX(id).is_globals ? WM_MODULE : WM_NAMESPACE;
        if (link->kind == WM_MODULE) link->label = name_from(dict_entry(object, "__name__"));
    } else if (!VERTEX(id).parent && is_interned(object)) {
        link->kind = WM_INTERNED;
    } else if (type->flags & (LIST_SUBCLASS | TUPLE_SUBCLASS | DICT_SUBCLASS)) {
        link->length = (uint64_t)((py_sized *)object)->size;
    } else if (is_subtype(type, "collections.deque")) {
        const py_deque *deque = (py_deque *)object;
        link->length = (uint64_t)deque->head.size;
        link->is_full = deque->head.size == deque->max_length;
    } else if (is_subtype(type, "set")) {
        link->length = (uint64_t)((py_set *)object)->used;
    } else if (type->flags & TYPE_SUBCLASS) {
        link->label = intern_name(((py_type *)object)->name);
    } else if (is_subtype(type, "numpy.ndarray")) {
        describe_array((py_array *)object, link);
    } else if (type == &PyFunction_Type) {
        link->label = code_name(PyFunction_GetCode(object));
    } else if (VERTEX(id).role == TRACKED &&
               (is_subtype(type, "generator") || is_subtype(type, "coroutine") || is_subtype(type, "frame"))) {
        traverse(object, find_code, &code);
        link->label = code_name(code);
    }
}

// The stack that started a thread.
static uint32_t origin_of(uintptr_t thread) {
    for (size_t i = 0; i < graph.thread_count; i++)
        if (graph.threads[i].start == thread) return graph.threads[i].stack;
    return 0;
}

static struct wm_link describe(uint32_t id) {
    uint32_t parent = VERTEX(id).parent;
    progress.steps++;
    struct wm_link link = {.kind = WM_OBJECT};
    if (VERTEX(id).role == INTERPRETER) {
        link.kind = WM_INTERPRETER;
    } else if (VERTEX(id).role == C_STACK) {
        link.kind = WM_C_STACK;
    } else if (VERTEX(id).role == FRAME) {
        link.kind = WM_FRAME;
        link.label = code_name(code_of((void *)ADDRESS(id)));
        const py_type *self = class_of_self((void *)ADDRESS(id));
        link.type = self ? intern_name(self->name) : 0;
        link.thread = origin_of(ADDRESS(parent));
    } else {
        describe_object(id, &link);
        link.parent = link_of(parent);
        link.edge = edge_name(parent, OBJECT(id));
    }
    return link;
}

static bool same_step(const struct wm_link *a, const struct wm_link *b) {
    return a->edge == b->edge && a->type == b->type && a->label == b->label && a->kind == b->kind &&
           a->thread == b->thread;
}

static uint32_t intern_link(struct wm_link link) {
    bool repeats = link.edge && same_step(&link, &table->links[link.parent]);
    if (link.parent && (link_depths[link.parent] >= MAX_PATH_LINKS || repeats)) return link.parent;
    uint32_t *head = &link_heads[mix(mix(link.parent, link.edge), mix(link.type, link.label)) % COUNT(link_heads)];
    uint32_t id = *head;
    while (id && !(table->links[id].parent == link.parent && same_step(&link, &table->links[id])))
        id = table->links[id].next;
    if (!id) {
        if (table->header.census.links == WM_LINKS) return link.parent;
        id = table->header.census.links++;
        link.next = *head;
        table->links[*head = id] = link;
        link_depths[id] = link.parent ? link_depths[link.parent] + 1 : 0;
    }
    table->links[id].count++;
    if (link.length > table->links[id].length) table->links[id].length = link.length;
    return id;
}

static void link_path(uint32_t id) {
    graph.queue.count = 0;
    for (; id && !VERTEX(id).is_linked && VERTEX(id).role != THREAD; id = VERTEX(id).parent)
        *APPEND(uint32_t, graph.queue) = id;
    for (size_t i = graph.queue.count; i--;) {
        uint32_t step = ITEMS(uint32_t, graph.queue)[i], above = link_of(VERTEX(step).parent);
        VERTEX(step).link = above && link_depths[above] >= MAX_PATH_LINKS ? above : intern_link(describe(step));
        VERTEX(step).is_linked = true;
    }
}

static void link_cycle(uint32_t start, uint32_t closer) {
    struct wm_link *link = &table->links[VERTEX(start).link];
    if (link->closer) return;
    link_path(closer);
    link->closer = link_of(closer);
    link->closing_edge = edge_name(closer, OBJECT(start));
}

// A pool gets a label for each so many bytes of its buffers. Those that follow each other on one path share a label.
static void label_pools(void) {
    struct wm_census *result = &table->header.census;
    uint64_t unlabelled = 0;
    for (uint32_t id = 1; id < graph.vertices.count && result->labels < WM_LABELS; id++) {
        if (!VERTEX(id).is_in_pool) continue;
        unlabelled += (uint64_t)VERTEX(id).external;
        if (unlabelled < INITIAL_INTERVAL) continue;
        const struct target *pool = claim(ADDRESS(id), NO_VERTEX, 0);
        link_path(VERTEX(id).parent);
        struct wm_label label = {pool->slot, pool->serial, link_of(VERTEX(id).parent), VERTEX(id).reach, VERTEX(id).hops, .bytes = unlabelled};
        struct wm_label *last = &table->labels[result->labels - 1];
        if (last->bytes && last->slot == label.slot && last->link == label.link) last->bytes += label.bytes;
        else table->labels[result->labels++] = label;
        unlabelled = 0;
    }
}

void begin_results(void) {
    memset(link_heads, 0, sizeof link_heads);
    memset(name_heads, 0, sizeof name_heads);
    table->header.census.links = table->header.census.text = 1;
}

static void write_label(const struct target *target, uint32_t owner, struct wm_label label) {
    struct wm_census *result = &table->header.census;
    if (result->labels == WM_LABELS) end_census(WM_OUT_OF_MEMORY);
    link_path(owner);
    label.slot = target->slot, label.serial = target->serial, label.link = link_of(owner), label.reach = owner ? VERTEX(owner).reach : WM_UNREACHED;
    table->labels[result->labels++] = label;
}

static void label_tensor(const struct target *tensor, uint32_t variable) {
    struct wm_label label = {.hops = tensor->hops, .bytes = tensor->end - tensor->start, .variable = variable, .stack = tensor->stack,
                             .device = tensor->device};
    write_label(tensor, tensor->owner, label);
}

// Small buffers in a pool are sampled by their addresses, so that every search picks the same ones.
void write_labels_of(uint32_t variable) {
    for (size_t i = 0; i < graph.tensor_count; i++)
        if (graph.tensors[i].reach) label_tensor(&graph.tensors[i], variable);
    for (const struct target *target = graph.targets; target < graph.targets + graph.target_count; target++)
        if (target->reach) write_label(target, target->owner, (struct wm_label){.hops = target->hops, .variable = variable});
    for (uint32_t id = 1; id < graph.vertices.count; id++) {
        uint64_t weight = VERTEX(id).is_in_pool ? weight_by_address(ADDRESS(id), (uint64_t)VERTEX(id).external) : 0;
        if (!weight) continue;
        write_label(claim(ADDRESS(id), NO_VERTEX, 0), VERTEX(id).parent,
                    (struct wm_label){.hops = VERTEX(id).hops, .variable = variable, .buffer = ADDRESS(id), .bytes = weight});
    }
}

// Each link has the label of its own number.
static void label_earlier(uintptr_t address, size_t size, uint32_t owner) {
    uint64_t weight = weight_by_address(address, size);
    const struct target *target = weight ? claim(address, NO_VERTEX, 0) : NULL;
    if (!weight || target || find_vertex(address + 1)) return;
    add_vertex(address + 1, CHUNK); // marks the block as counted; no object has an odd address
    link_path(owner);
    struct wm_census *result = &table->header.census;
    while (result->labels < result->links) table->labels[result->labels] = (struct wm_label){.link = result->labels}, result->labels++;
    table->labels[link_of(owner)].bytes += weight;
    table->labels[link_of(owner)].reach = VERTEX(owner).reach;
}

void write_earlier(void) {
    begin_results();
    for (uint32_t id = 1, end = (uint32_t)graph.vertices.count; id < end; id++, progress.steps++) {
        if (VERTEX(id).reach && VERTEX(id).role <= UNTRACKED) visit_own_blocks(id, label_earlier);
        if (!VERTEX(id).reach || VERTEX(id).role != CHUNK) continue;
        // Deeper than its own buffers and its graph, a stale pointer leads one small object to a whole model.
        if (VERTEX(id).hops <= BUFFER_HOPS || (VERTEX(id).hops <= TENSOR_HOPS && is_tensor(ADDRESS(VERTEX(id).parent))))
            label_earlier(ADDRESS(id), (size_t)VERTEX(id).external, VERTEX(id).parent);
    }
}

void write_results(void) {
    struct wm_census *result = &table->header.census;
    begin_results();
    for (size_t i = 0; i < graph.tensor_count; i++) label_tensor(&graph.tensors[i], 0);
    for (size_t i = 0; i < graph.target_count && result->labels < WM_LABELS; i++) {
        const struct target *target = &graph.targets[i];
        if (target->kind == WM_ARENA) continue;
        link_path(target->owner);
        table->labels[result->labels++] =
            (struct wm_label){target->slot, target->serial, link_of(target->owner), target->reach, target->hops, .bytes = 0};
    }
    label_pools();
    for (size_t i = graph.cycles.count; i--; progress.steps++) {
        const struct cycle *cycle = &ITEMS(struct cycle, graph.cycles)[i];
        if (cycle->closer && VERTEX(cycle->start).is_linked && !VERTEX(cycle->start).parent) link_cycle(cycle->start, cycle->closer);
    }
}
