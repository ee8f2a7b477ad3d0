// The little that the probe knows of CPython. One binary serves every version: this file has only what has not
// changed since 3.7, and agent.py measures the rest in the running interpreter.
#pragma once

#include "probe.h"

typedef struct py_type py_type;

typedef struct {
    int64_t references;
    py_type *type;
} py_object;

typedef struct {
    py_object head;
    int64_t size;
} py_sized;

typedef struct {
    const char *name;
    int type;
    int64_t offset;
    int flags;
    const char *doc;
} py_member;

enum py_type_flags {
    INLINE_VALUES = 1 << 2, // from 3.13: the attributes lie behind the object
    MANAGED_DICT = 1 << 4, // from 3.11: a pointer to the attributes lies before the object
    HEAP_TYPE = 1 << 9,
    COLLECTED = 1 << 14,
    LIST_SUBCLASS = 1 << 25,
    TUPLE_SUBCLASS = 1 << 26,
    DICT_SUBCLASS = 1 << 29,
    TYPE_SUBCLASS = 1u << 31,
};

typedef int (*py_visit)(py_object *, void *);

struct py_type {
    py_sized head;
    const char *name;
    int64_t basic_size, item_size;
    void *slots_1[15];
    uint64_t flags;
    const char *doc;
    int (*traverse)(py_object *, py_visit, void *);
    void *slots_2[6];
    py_member *members;
    void *getset;
    py_type *base;
    py_object *dict;
    void *descriptor_get, *descriptor_set;
    int64_t dict_offset;
};
_Static_assert(offsetof(py_type, flags) == 168 && offsetof(py_type, dict_offset) == 288, "PyTypeObject");

typedef struct {
    const char *name;
    py_object *(*call)(py_object *, py_object *);
    int flags;
    const char *doc;
} py_method;

typedef struct {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
} py_allocator;

typedef struct {
    void *context;
    void *(*allocate)(void *, size_t);
    void (*free)(void *, void *, size_t);
} py_arena_allocator;

// Byte offsets, in the order in which agent.py lists them. -1 means that this version has no such thing.
extern struct py_layout {
    int64_t state_frame, state_frame_hop, state_thread;
    int64_t frame_previous, frame_code, frame_instruction, frame_locals;
    int64_t instruction_unit; // of an index into the bytecode; 0 where frames hold a pointer into it
    int64_t code_bytecode, code_file, code_name, code_locals;
    int64_t ascii_data, compact_data, tuple_items;
    int64_t type_keys;
    int64_t generations, permanent_generation; // addresses
    int64_t instance_type;                     // the address of a class that is written in Python
} layout;

// Weak, so that they are simply null in a program that is not Python.
#define PY extern __attribute__((weak, visibility("default")))
PY py_type PyCode_Type, PyDict_Type, PyTuple_Type, PyUnicode_Type, PyModule_Type, PyFunction_Type, PyType_Type;
PY py_type PyBytes_Type, PyCell_Type;
PY py_object _Py_NoneStruct, _Py_TrueStruct, *PyExc_Exception;
PY int Py_IsInitialized(void);
PY const char *Py_GetVersion(void);
PY int Py_AddPendingCall(int (*)(void *), void *), _PyEval_AddPendingCall(void *, int (*)(void *), void *);
PY int PyTraceMalloc_Untrack(unsigned, uintptr_t);
PY void Py_IncRef(py_object *), Py_DecRef(py_object *);
PY void *PyGILState_GetThisThreadState(void);
PY void *PyThreadState_New(void *), PyThreadState_Clear(void *), PyThreadState_DeleteCurrent(void);
PY void *PyEval_SaveThread(void), PyEval_RestoreThread(void *);
PY void *PyInterpreterState_Main(void), *PyInterpreterState_ThreadHead(void *), *PyThreadState_Next(void *);
PY void *PyInterpreterState_Head(void), *PyThreadState_Get(void);
PY int PyCode_Addr2Line(py_object *, int);
PY py_object *Py_CompileStringExFlags(const char *, const char *, int, void *, int);
PY py_object *PyEval_EvalCode(py_object *, py_object *, py_object *), *PyEval_GetBuiltins(void);
PY py_object *PyCFunction_NewEx(py_method *, py_object *, py_object *);
PY py_object *PyDict_New(void);
PY int PyDict_SetItemString(py_object *, const char *, py_object *);
PY int PyDict_Next(py_object *, int64_t *, py_object **, py_object **);
PY void PyDict_Clear(py_object *);
PY py_object *PyBytes_FromStringAndSize(const char *, int64_t), *PyLong_FromVoidPtr(void *);
PY char *PyBytes_AsString(py_object *);
PY int64_t PyBytes_Size(py_object *);
PY long long PyLong_AsLongLong(py_object *);
PY unsigned long long PyLong_AsUnsignedLongLongMask(py_object *);
PY py_object *PyErr_Occurred(void);
PY int PyErr_ExceptionMatches(py_object *);
PY void PyErr_Clear(void);
PY void PyMem_GetAllocator(int, py_allocator *), PyMem_SetAllocator(int, py_allocator *);
PY void PyObject_GetArenaAllocator(py_arena_allocator *), PyObject_SetArenaAllocator(py_arena_allocator *);
PY py_object *PyImport_GetModuleDict(void), *PyFunction_GetCode(py_object *);
PY py_object *PyObject_CallObject(py_object *, py_object *), *PyObject_GetAttrString(py_object *, const char *);
PY py_object *PyList_New(int64_t);
PY py_object *PyDict_GetItemString(py_object *, const char *), *PyObject_CallFunction(py_object *, const char *, ...);
PY const char *PyUnicode_AsUTF8(py_object *);

#define FIELD(type, base, offset) (*(type *)((char *)(base) + (offset)))

// From 3.14 a frame's references carry flags in their low bits.
static inline py_object *untagged(uintptr_t reference) { return (py_object *)(reference & ~(uintptr_t)3); }

#define GENERATION_BYTES 24
// From the permanent generation to the collector's `collecting` flag: itself, then three sets of statistics.
#define COLLECTING_OFFSET (24 + 3 * 24)

// python_agent.c
extern int python_minor; // the 11 of 3.11
bool python_is_traced(void); // by tracemalloc; needs the GIL

// python_stack.c
extern bool walks_frames; // under the lock
void *top_frame(void *thread_state);
py_object *code_of(void *frame);
size_t utf8_of(py_object *text, char *buffer, size_t capacity);
uint32_t intern_string(py_object *text);
enum file_kind { USER_FILE, LIBRARY_FILE, PACKAGE_FILE, IMPORTER_FILE, SHIM_FILE };
enum file_kind kind_of_file(py_object *path);

// python_objects.c; needs the GIL
void watch_pymalloc(void);
void pymalloc_after_fork(void);

// python_collect.c; needs the GIL
void collect_with(py_object *gc_module);
void mark_inherited(void);

// python_cuda.c; the last two need the GIL
bool cuda_look_is_due(void);
bool cuda_is_used(void);
void cuda_after_fork(void);
void look_at_cuda(void);
void finish_with_cuda(void);

// census.c; needs the GIL
py_object *globals_of(py_object *module);
bool take_census(uint32_t request);
