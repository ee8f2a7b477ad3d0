#pragma once

#include "python/python.h"

void vote_for_context(uint32_t stack); // needs the lock
bool cuda_query_is_due(void), cuda_is_used(void);
void cuda_after_fork(void);
void query_cuda(void), finish_with_cuda(void); // need the GIL
