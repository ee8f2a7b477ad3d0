// The Python stack of the calling thread. torch and ctypes allocate without the GIL, so this reads the frames
// directly: they are this thread's own, and cannot change while it runs this code.
#include "python.h"

// Deep imports reach 200 frames, and the user's own line is the outermost of them.
#define MAX_FRAMES 512

struct py_layout layout;
const struct py_version *python;
bool walks_frames;

static void *top_frame(void *thread_state) {
    void *frame = FIELD(void *, thread_state, layout.state_frame);
    return frame && layout.state_frame_hop >= 0 ? FIELD(void *, frame, layout.state_frame_hop) : frame;
}

// Null for the interpreter's own shim frames.
py_object *code_of(void *frame) {
    py_object *code = untagged(FIELD(uintptr_t, frame, layout.frame_code));
    return code && code->type == &PyCode_Type ? code : NULL;
}

static int bytecode_offset(void *frame, py_object *code) {
    if (layout.instruction_unit) return FIELD(int, frame, layout.frame_instruction) * (int)layout.instruction_unit;
    return (int)(FIELD(char *, frame, layout.frame_instruction) - ((char *)code + layout.code_bytecode));
}

uint32_t line_of(void *frame, py_object *code) {
    int line = PyCode_Addr2Line(code, bytecode_offset(frame, code));
    return line > 0 ? (uint32_t)line : 0;
}

// PyUnicode_AsUTF8 would allocate. The result is cut at a whole character, and ends in a NUL.
size_t utf8_of(py_object *text, char *buffer, size_t capacity) {
    enum { UNDECODED_BYTES = 0xdc80 };
    const py_string *string = text && text->type == &PyUnicode_Type ? (py_string *)text : NULL;
    int64_t length = string && string->is_compact ? string->head.size : 0;
    *buffer = 0;
    if (!length) return 0;
    unsigned width = string->width;
    const unsigned char *data = (unsigned char *)text + (string->is_ascii ? layout.ascii_data : layout.compact_data);
    size_t used = 0;
    if (string->is_ascii && (size_t)length + 5 <= capacity) {
        memcpy(buffer, data, used = (size_t)length);
        length = 0;
    }
    for (int64_t i = 0; i < length && used + 5 <= capacity; i++) {
        uint32_t c = width == 1 ? data[i] : width == 2 ? ((uint16_t *)data)[i] : ((uint32_t *)data)[i];
        if (c < 0x80 || (c & ~0x7fu) == UNDECODED_BYTES) {
            buffer[used++] = (char)c;
            continue;
        }
        int following = c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
        buffer[used++] = (char)(0xff80 >> following | c >> 6 * following);
        while (following--) buffer[used++] = (char)(0x80 | (c >> 6 * following & 0x3f));
    }
    buffer[used] = 0;
    return used;
}

uint32_t intern_string(py_object *text) {
    static char buffer[MAX_NAME];
    utf8_of(text, buffer, sizeof buffer);
    return intern_text(buffer);
}

py_object *globals_of(py_object *module) {
    for (const py_type *type = module->type; type; type = type->base)
        if (type == &PyModule_Type) return FIELD(py_object *, module, PyModule_Type.dict_offset);
    return NULL;
}

// PyDict_GetItemString would allocate the key, and could call a custom key's __eq__.
py_object *dict_entry(py_object *dict, const char *wanted) {
    char name[32];
    int64_t length = (int64_t)strlen(wanted);
    py_object *key, *value;
    for (int64_t at = 0; dict && PyDict_Next(dict, &at, &key, &value);)
        if (key->type == &PyUnicode_Type && ((py_sized *)key)->size == length && utf8_of(key, name, sizeof name) &&
            !strcmp(name, wanted))
            return value;
    return NULL;
}

// PACKAGE_FILE is the __init__.py of a top-level package.
enum file_kind kind_of_file(py_object *path) {
    char name[MAX_NAME];
    if (!utf8_of(path, name, sizeof name)) return LIBRARY_FILE;
    if (!strcmp(name, "<shim>")) return SHIM_FILE; // Python 3.12 puts a frame of its own under each call from C
    if (!strncmp(name, "<frozen", 7)) return strncmp(name + 7, " importlib", 10) ? LIBRARY_FILE : IMPORTER_FILE;
    const char *installed = strstr(name, "-packages/"), *below = installed ? strchr(installed + 10, '/') : NULL;
    if (installed) return below && !strcmp(below, "/__init__.py") ? PACKAGE_FILE : LIBRARY_FILE;
    if (strstr(name, "/__autograph_generated_file")) return LIBRARY_FILE;
    return strstr(name, "/lib/python") || strstr(name, "/lib64/python") ? LIBRARY_FILE : USER_FILE;
}

// Importing torch would fill the tree. Within a library's import, only the packages that it loads are kept.
enum import_state { OUTSIDE, IN_IMPORTER, IN_LIBRARY };

static void push_frame(struct cached_stack *stack, void *frame) {
    py_object *code = code_of(frame);
    if (!code) return;
    py_object *file = FIELD(py_object *, code, layout.code_file), *name = FIELD(py_object *, code, layout.code_name);
    enum file_kind kind = kind_of_file(file);
    if (kind == SHIM_FILE) return;
    if (kind == USER_FILE) stack->import = OUTSIDE;
    else if (stack->import == IN_LIBRARY ? kind != PACKAGE_FILE : stack->import == IN_IMPORTER && kind == IMPORTER_FILE) return;
    else if (stack->import != OUTSIDE) stack->import = IN_LIBRARY;
    else if (kind == IMPORTER_FILE) stack->import = IN_IMPORTER;
    if (file == name) return; // the shim under a constructor
    stack->node = intern_node(stack->node, intern_string(file), intern_string(name), line_of(frame, code), 0);
}

// The addresses of the names are part of the key because a freed code object's address is soon used again.
static uint64_t key_of(void *frame, uint64_t callers_key) {
    py_object *code = code_of(frame);
    if (!code) return callers_key;
    uint64_t names = mix(FIELD(uintptr_t, code, layout.code_file), FIELD(uintptr_t, code, layout.code_name));
    return mix(callers_key, mix(mix((uintptr_t)code, (uint32_t)bytecode_offset(frame, code)), names));
}

static struct cached_stack *cached(uint64_t key) { return &lookup->stack_cache[key % COUNT(lookup->stack_cache)]; }

bool python_is_collecting(void) {
    return walks_frames && knows_collector() && Py_IsInitialized() && *collecting_flag();
}

// Names and lines are slow to find, so only the frames below the longest stack that is cached are looked at.
uint32_t python_stack(uint32_t root) {
    static struct { void *frame; uint64_t key; } calls[MAX_FRAMES]; // the innermost first
    static size_t depth;
    void *thread_state = walks_frames && python_is_up() ? PyGILState_GetThisThreadState() : NULL;
    if (!thread_state) return root;
    // The outer frames are mostly those of the last sample, and out of the cache. The walk would fetch them one by one.
    while (depth) __builtin_prefetch((char *)calls[--depth].frame + layout.frame_previous);
    size_t unknown = 0;
    for (void *frame = top_frame(thread_state); frame && depth < MAX_FRAMES;
         frame = FIELD(void *, frame, layout.frame_previous))
        calls[depth++].frame = frame;
    uint64_t key = mix(root, 1);
    for (size_t i = depth; i--;) calls[i].key = key = key_of(calls[i].frame, key);
    while (unknown < depth && cached(calls[unknown].key)->key != calls[unknown].key) unknown++;
    struct cached_stack stack = unknown < depth ? *cached(calls[unknown].key) : (struct cached_stack){.node = root};
    while (unknown--) {
        push_frame(&stack, calls[unknown].frame);
        stack.key = calls[unknown].key;
        *cached(stack.key) = stack;
    }
    table->header.importing_at = stack.import == OUTSIDE ? 0 : (int64_t)now_nanoseconds();
    return stack.node;
}
