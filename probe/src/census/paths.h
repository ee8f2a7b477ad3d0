#pragma once

#include "graph.h"

void write_earlier(void);
void write_results(void);

// For the census of variables, which writes after each search.
void begin_results(void);
void write_labels_of(uint32_t variable);
uint32_t name_from(py_object *string);
