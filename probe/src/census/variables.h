#pragma once

#include "search.h"

void search_variables(const struct roots *roots, bool with_libraries);
