#pragma once

#include "graph.h"

// What the job's thread knows as it begins a census.
struct roots {
    py_object *modules;
    void *interpreter;
    uintptr_t c_stack; // its innermost frame
};

#define EACH_THREAD(state, roots)                                                                                      \
    for (void *state = PyInterpreterState_ThreadHead((roots)->interpreter); state; state = PyThreadState_Next(state))

size_t search(const struct roots *roots); // returns the number of objects on the collector's lists
