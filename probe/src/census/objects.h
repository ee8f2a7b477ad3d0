#pragma once

#include "graph.h"

int traverse(py_object *object, py_visit visit, void *argument);
const py_preheader *preheader_of(const py_object *object); // or NULL
bool is_subtype(const py_type *type, const char *name);
void forget_shapes(void);
void reach_object(py_object *object, uint32_t parent);
void expand(uint32_t id);
