#pragma once

#include "graph.h"

// Each adds roots, and queues what they hold.
void search_frames(void *thread_state);
void search_value_stack(uint32_t frame);
void search_c_stack(uintptr_t innermost);

void visit_user_frames(void *thread_state, void (*visit)(void *frame, py_object *code));
py_object *local_name(void *frame, size_t index), *slot_of(void *frame, size_t index); // or NULL
py_object *name_of_local(void *frame, const py_object *value); // or NULL
py_type *class_of_self(void *frame);                           // or NULL
