#pragma once

#include "graph.h"

void write_results(void);
