#pragma once

#include "graph.h"

void search_tracked_leaks(size_t tracked);
void search_untracked_leaks(void); // last, since garbage leads to untracked objects too
