// Compares the probe's cpython.h with the headers of one version of CPython, and prints each difference.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <structmember.h>

#define MINOR PY_MINOR_VERSION
#if MINOR == 7
#include <internal/pystate.h>
#elif MINOR == 8
#include <internal/pycore_pystate.h>
#else
#include <internal/pycore_gc.h>
#endif
#if MINOR >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#endif
#if MINOR >= 12
#include <internal/pycore_obmalloc.h>
#endif
#if MINOR >= 14
#include <internal/pycore_stackref.h>
#endif

#include "cpython.h"

#define SAME(ours, theirs)                                                                                             \
    if ((long)(ours) != (long)(theirs)) printf("%s is %ld, and %s is %ld\n", #ours, (long)(ours), #theirs, (long)(theirs))
#define SAME_FIELD(our_type, ours, their_type, theirs)                                                                 \
    SAME(offsetof(our_type, ours), offsetof(their_type, theirs));                                                      \
    SAME(sizeof(((our_type *)0)->ours), sizeof(((their_type *)0)->theirs))
#define BETWEEN(type, first, second) (offsetof(type, second) - offsetof(type, first))

static void check_objects(void) {
    SAME(sizeof(py_object), sizeof(PyObject));
    SAME_FIELD(py_object, type, PyObject, ob_type);
    SAME_FIELD(py_sized, size, PyVarObject, ob_size);
    SAME_FIELD(py_sized, size, PyDictObject, ma_used);
    SAME_FIELD(py_set, used, PySetObject, used);
    SAME_FIELD(py_string, head.size, PyASCIIObject, length);
    PyASCIIObject text = {.state = {.kind = 2, .compact = 1}}, ascii = {.state = {.ascii = 1}};
    SAME(((py_string *)&text)->width, 2);
    SAME(((py_string *)&text)->is_compact, 1);
    SAME(((py_string *)&ascii)->is_ascii, 1);
}

static void check_types(void) {
    SAME_FIELD(py_type, name, PyTypeObject, tp_name);
    SAME_FIELD(py_type, basic_size, PyTypeObject, tp_basicsize);
    SAME_FIELD(py_type, flags, PyTypeObject, tp_flags);
    SAME_FIELD(py_type, traverse, PyTypeObject, tp_traverse);
    SAME_FIELD(py_type, members, PyTypeObject, tp_members);
    SAME_FIELD(py_type, base, PyTypeObject, tp_base);
    SAME_FIELD(py_type, dict_offset, PyTypeObject, tp_dictoffset);
    SAME_FIELD(py_type, mro, PyTypeObject, tp_mro);
    SAME_FIELD(py_type, finalize, PyTypeObject, tp_finalize);
    SAME(sizeof(py_member), sizeof(PyMemberDef));
    SAME_FIELD(py_member, offset, PyMemberDef, offset);
    SAME(OBJECT_MEMBER, T_OBJECT);
    SAME(REQUIRED_OBJECT_MEMBER, T_OBJECT_EX);
    SAME(HEAP_TYPE, Py_TPFLAGS_HEAPTYPE);
    SAME(COLLECTED, Py_TPFLAGS_HAVE_GC);
    SAME(LIST_SUBCLASS, Py_TPFLAGS_LIST_SUBCLASS);
    SAME(TUPLE_SUBCLASS, Py_TPFLAGS_TUPLE_SUBCLASS);
    SAME(DICT_SUBCLASS, Py_TPFLAGS_DICT_SUBCLASS);
    SAME(TYPE_SUBCLASS, Py_TPFLAGS_TYPE_SUBCLASS);
    SAME_FIELD(py_method, flags, PyMethodDef, ml_flags);
    SAME(TAKES_TUPLE, METH_VARARGS);
    SAME(TAKES_NOTHING, METH_NOARGS);
    SAME(TAKES_ONE, METH_O);
    SAME_FIELD(py_c_function, method, PyCFunctionObject, m_ml);
    SAME(C_CALL_EVENT, PyTrace_C_CALL);
    SAME(C_RETURN_EVENT, PyTrace_C_RETURN);
}

static void check_collector(const struct py_version *ours) {
    SAME(ours->gc_link, sizeof(PyGC_Head));
    SAME(ours->generation, sizeof(struct gc_generation));
    SAME(ours->gc_link + offsetof(py_gc_counter, threshold), offsetof(struct gc_generation, threshold));
    SAME(ours->gc_link + offsetof(py_gc_counter, count), offsetof(struct gc_generation, count));
    SAME(ours->collecting, BETWEEN(struct _gc_runtime_state, permanent_generation, collecting));
#if MINOR >= 8
    SAME_FIELD(py_gc_link, next, PyGC_Head, _gc_next);
    SAME_FIELD(py_gc_link, previous, PyGC_Head, _gc_prev);
#endif
#if MINOR == 8
    SAME(ours->finishing, BETWEEN(_PyRuntimeState, gc.permanent_generation, ceval.pending.finishing));
    SAME_FIELD(py_thread_state, interpreter, PyThreadState, interp);
#else
    SAME(ours->finishing, 0);
#endif
}

static void check_frames(const struct py_version *ours) {
    SAME(ours->profile_function, offsetof(PyThreadState, c_profilefunc));
#if MINOR <= 10
    SAME(ours->cell_names, BETWEEN(PyCodeObject, co_varnames, co_cellvars));
    SAME(ours->free_names, BETWEEN(PyCodeObject, co_varnames, co_freevars));
#else
    SAME(ours->cell_names, 0);
    SAME_FIELD(py_stack_chunk, size, _PyStackChunk, size);
    SAME_FIELD(py_stack_chunk, top, _PyStackChunk, top);
    SAME(sizeof(py_stack_chunk), offsetof(_PyStackChunk, data));
#endif
#if MINOR >= 14
    SAME(REFERENCE_TAG_BITS, Py_INT_TAG);
#endif
}

static void check_attributes(const struct py_version *ours) {
    SAME(ours->attributes, MINOR >= 13 ? INLINE : MINOR == 12 ? TAGGED_POINTER : MINOR == 11 ? OWN_POINTER : IN_DICT);
#if MINOR >= 11
    static PyTypeObject type = {.tp_flags = Py_TPFLAGS_MANAGED_DICT};
    struct {
        py_preheader before;
        PyObject object;
    } instance = {.object.ob_type = &type};
    SAME(MANAGED_DICT, Py_TPFLAGS_MANAGED_DICT);
    SAME_FIELD(py_dict_keys, index_bytes_log2, PyDictKeysObject, dk_log2_index_bytes);
    SAME_FIELD(py_dict_keys, entries, PyDictKeysObject, dk_nentries);
    SAME(offsetof(py_dict_keys, indexes), offsetof(PyDictKeysObject, dk_indices));
    SAME(2 * sizeof(void *), sizeof(PyDictUnicodeEntry));
#endif
#if MINOR == 11
    SAME(&instance.before.values, _PyObject_ValuesPointer(&instance.object));
#endif
#if MINOR == 12
    SAME(&instance.before.dict, _PyObject_DictOrValuesPointer(&instance.object));
#elif MINOR >= 11
    SAME(&instance.before.dict, _PyObject_ManagedDictPointer(&instance.object));
#endif
#if MINOR >= 13
    SAME(INLINE_VALUES, Py_TPFLAGS_INLINE_VALUES);
    SAME_FIELD(py_inline_values, capacity, PyDictValues, capacity);
    SAME_FIELD(py_inline_values, is_valid, PyDictValues, valid);
    SAME(offsetof(py_inline_values, values), offsetof(PyDictValues, values));
#endif
}

// Until 3.11 pymalloc's structures are in no header.
static void check_allocator(const struct py_version *ours) {
    SAME(sizeof(py_allocator), sizeof(PyMemAllocatorEx));
    SAME_FIELD(py_allocator, realloc, PyMemAllocatorEx, realloc);
    SAME_FIELD(py_arena_allocator, free, PyObjectArenaAllocator, free);
#if MINOR >= 12
    SAME(ours->pool, POOL_SIZE);
    SAME(sizeof(py_pool), POOL_OVERHEAD);
    SAME_FIELD(py_pool, size_class, struct pool_header, szidx);
    SAME_FIELD(py_pool, last_offset, struct pool_header, maxnextoffset);
    SAME(LARGEST_SMALL, SMALL_REQUEST_THRESHOLD);
    SAME(SIZE_CLASS_STEP, ALIGNMENT);
#endif
}

int main(void) {
    for (const struct py_version *ours = py_versions; ours < py_versions + sizeof py_versions / sizeof *ours; ours++) {
        if (ours->minor != MINOR) continue;
        check_objects();
        check_types();
        check_collector(ours);
        check_frames(ours);
        check_attributes(ours);
        check_allocator(ours);
        puts("checked");
    }
}
