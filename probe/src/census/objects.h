#pragma once

#include "graph.h"

// These four take any address.
uintptr_t word_in(const void *base, int64_t offset); // or 0
py_type *type_of(const void *object);
bool is_object(const py_object *object);
bool looks_like_object(const py_object *object); // stricter, for a word that need not be one

// The start of numpy's PyArrayObject, which is the same in every release.
typedef struct {
    py_object head;
    char *data;
    int dimensions;
    int64_t *shape, *strides;
    py_object *base;
    struct { py_object head; py_type *scalar; char kind; } *dtype;
} py_array;

bool has_foreign_data(const py_array *array); // a native library's, such as a part of its arena
bool is_leaf(const py_type *type); // its objects lead to nothing
bool is_code(const py_object *object); // a module, a class, a function or a frame, which lead to every global
void scan_fields(uint32_t id);
int traverse(py_object *object, py_visit visit, void *argument);
const py_preheader *preheader_of(const py_object *object); // or NULL
bool is_subtype(const py_type *type, const char *name);
void forget_shapes(void);
void reach_object(py_object *object, uint32_t parent);
void expand(uint32_t id);
void visit_own_blocks(uint32_t id, void (*visit_block)(uintptr_t address, size_t size, uint32_t id));
void drain(void); // expands all that is queued
