// An extension with the habits of real ones: a pool that is mapped in its import and filled by a thread of its own, a
// lost reference, a type that hides its references, and a leak of small blocks.
#include <Python.h>
#include <pthread.h>
#include <sys/mman.h>

#define BUFFER_BYTES (4 << 20)

static char *next_buffer;

typedef struct {
    PyObject_HEAD
    char *data;
    size_t size;
    PyObject *context;
} Holder;

static void drop(PyObject *self) {
    Py_XDECREF(((Holder *)self)->context);
    PyObject_Free(self);
}

static PyTypeObject HolderType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pooled.Holder", sizeof(Holder), .tp_dealloc = drop};

static PyObject *new_holder(char *data, size_t size, PyObject *context) {
    Holder *holder = PyObject_New(Holder, &HolderType);
    holder->data = data;
    holder->size = size;
    holder->context = context;
    Py_XINCREF(context);
    return (PyObject *)holder;
}

static void *fill(void *buffer) { return memset(buffer, 1, BUFFER_BYTES); }

static PyObject *read_buffer(PyObject *module, PyObject *nothing) {
    pthread_t thread;
    next_buffer += BUFFER_BYTES;
    Py_BEGIN_ALLOW_THREADS
    pthread_create(&thread, NULL, fill, next_buffer);
    pthread_join(thread, NULL);
    Py_END_ALLOW_THREADS
    return new_holder(next_buffer, BUFFER_BYTES, NULL);
}

static PyObject *wrap(PyObject *module, PyObject *context) { return new_holder(NULL, 0, context); }

static PyObject *lose(PyObject *module, PyObject *object) {
    Py_INCREF(object);
    Py_RETURN_NONE;
}

static PyObject *same(PyObject *module, PyObject *object) {
    Py_INCREF(object);
    return object;
}

static PyObject *lose_result(PyObject *module, PyObject *function) {
    return PyObject_CallObject(function, NULL) ? PyBool_FromLong(1) : NULL;
}

// A profile function sees no call of a type.
static PyObject *new_loser(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    return PyTuple_Size(arguments) ? lose(NULL, PyTuple_GetItem(arguments, 0)) : PyBool_FromLong(PyByteArray_FromStringAndSize(next_buffer, 30000) != NULL);
}

static PyTypeObject LoserType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pooled.Loser", sizeof(PyObject), .tp_new = new_loser};

__attribute__((noinline)) static void *xmalloc(size_t size) { return memset(malloc(size), 1, size); }

__attribute__((noinline)) static void open_table(size_t size) {
    static void *volatile last;
    last = xmalloc(size);
    (void)last;
}

static PyObject *leak(PyObject *module, PyObject *size) {
    open_table(PyLong_AsSize_t(size));
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"read", read_buffer, METH_NOARGS}, {"wrap", wrap, METH_O}, {"lose", lose, METH_O}, {"leak", leak, METH_O},
    {"same", same, METH_O}, {"lose_result", lose_result, METH_O}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pooled", NULL, -1, methods};

PyMODINIT_FUNC PyInit_pooled(void) {
    next_buffer = mmap(NULL, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    PyObject *module = PyType_Ready(&HolderType) || PyType_Ready(&LoserType) ? NULL : PyModule_Create(&definition);
    if (module) PyModule_AddObject(module, "Loser", same(NULL, (PyObject *)&LoserType));
    return module;
}
