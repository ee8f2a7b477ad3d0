#pragma once

#include "graph.h"

// Gives the whole graph of a TensorImpl or of a node to that chunk's owner, before a stale pointer gets into the middle.
void add_autograd_graph(struct vertex head);
