// What the probe uses of CPython. One binary serves every version: cpython.h has the private layouts, and agent.py
// measures those of frames in the running interpreter.
#pragma once

#include "core/probe.h"
#include "cpython.h"

// Byte offsets, in the order in which agent.py lists them. -1 means that this version has no such thing.
extern struct py_layout {
    int64_t state_frame, state_frame_hop, state_thread;
    int64_t frame_previous, frame_code, frame_function, frame_instruction, frame_locals;
    int64_t instruction_unit; // of an index into the bytecode; 0 where frames hold a pointer into it
    int64_t code_bytecode, code_file, code_name, code_locals, code_lines, code_first_line;
    int64_t ascii_data, compact_data, tuple_items;
    int64_t type_keys;
    int64_t generations, permanent_generation; // addresses
    int64_t instance_type;                     // the address of a class that is written in Python
} layout;

// Weak, so that they are simply null in a program that is not Python.
#define PY extern __attribute__((weak, visibility("default")))
PY py_type PyCode_Type, PyDict_Type, PyTuple_Type, PyUnicode_Type, PyModule_Type, PyFunction_Type, PyType_Type;
PY py_type PyBytes_Type, PyCell_Type, PyFrame_Type, PyCFunction_Type;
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
PY void PyEval_SetProfile(int (*)(py_object *, py_object *, int, py_object *), py_object *);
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
PY int PyList_Append(py_object *, py_object *), PySequence_Contains(py_object *, py_object *);
PY py_object *PyDict_GetItemString(py_object *, const char *), *PyObject_CallFunction(py_object *, const char *, ...);
PY const char *PyUnicode_AsUTF8(py_object *);

#define FIELD(type, base, offset) (*(type *)((char *)(base) + (offset)))

static inline py_object *untagged(uintptr_t reference) { return (py_object *)(reference & ~(uintptr_t)REFERENCE_TAG_BITS); }
static inline bool frames_are_objects(void) { return layout.instruction_unit; }

extern const struct py_version *python; // null for a version that cpython.h lacks

// The three functions after this one are valid only if it returns true.
static inline bool knows_collector(void) { return layout.generations > 0; }
static inline py_gc_link *generation(int age) { return (py_gc_link *)(layout.generations + age * python->generation); }
static inline py_gc_counter *young_counter(void) { return &FIELD(py_gc_counter, layout.generations, python->gc_link); }
static inline int *collecting_flag(void) { return &FIELD(int, layout.permanent_generation, python->collecting); }

// This folder's and the remedies' only calls into hooks/python_agent.c.
bool python_is_up(void);
py_object *none(void); // a new reference

// stack.c
bool python_is_collecting(void);
extern bool walks_frames; // under the lock
py_object *code_of(void *frame);
uint32_t line_of(void *frame, py_object *code);
#define MAX_NAME 512
size_t utf8_of(py_object *text, char *buffer, size_t capacity);
uint32_t intern_string(py_object *text);
py_object *globals_of(py_object *module);
py_object *dict_entry(py_object *dict, const char *key);
enum file_kind { USER_FILE, LIBRARY_FILE, PACKAGE_FILE, IMPORTER_FILE, SHIM_FILE };
enum file_kind kind_of_file(py_object *path);

// loading.c
bool is_python_library(const char *path);
void bind_python(void *library);
