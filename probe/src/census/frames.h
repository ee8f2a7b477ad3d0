#pragma once

#include "graph.h"

// Each adds roots, and queues what they hold.
void search_frames(void *thread_state);
void search_value_stack(uint32_t frame);
void search_c_stack(uintptr_t innermost);

py_object *name_of_local(void *frame, const py_object *value); // or NULL
py_type *class_of_self(void *frame);                           // or NULL
