#pragma once

#include "graph.h"

void scan_greenlet(uint32_t id);
