// Wrappers for the functions that, before glibc 2.34, are in libpthread and libdl. To import them would
// load both libraries into every process, and keep one in an image without them from starting. None is exported.
#include "probe.h"

#include <dlfcn.h>
#include <signal.h>

#define FORWARD(result, name, if_absent, parameters, ...)                                                              \
    HOOKS(name)                                                                                                        \
    result name parameters { return NEXT(name) ? NEXT(name)(__VA_ARGS__) : if_absent; }

FORWARD(int, pthread_key_create, ENOSYS, (pthread_key_t *key, void (*destructor)(void *)), key, destructor)
FORWARD(int, pthread_setspecific, ENOSYS, (pthread_key_t key, const void *value), key, value)
FORWARD(int, pthread_detach, ENOSYS, (pthread_t thread), thread)
FORWARD(int, pthread_sigmask, ENOSYS, (int how, const sigset_t *mask, sigset_t *before), how, mask, before)
FORWARD(void *, dlsym, NULL, (void *library, const char *name), library, name)
FORWARD(char *, dlerror, NULL, (void))
