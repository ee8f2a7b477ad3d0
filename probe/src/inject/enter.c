// Where the stub enters the probe, with the GIL.
#include "hooks/hooks.h"

// Returns why it could not, or NULL. `result` is -1 if an exception of the job's, such as a KeyboardInterrupt, is set.
EXPORT const char *whymem_enter(const char *socket, int *result) {
    const char *failure = start_late(socket);
    if (failure) return failure;
    tensors_after_fork(); // forgets those of an earlier table
    rebind_libraries();
    *result = start_agent_now();
    return NULL;
}
