#pragma once

#include "python/python.h"

bool take_census(uint32_t request); // needs the GIL; false if it must be tried again later
