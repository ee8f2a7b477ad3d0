// A library that loads others.
#include <dlfcn.h>

int loads(const char *name) { return dlopen(name, RTLD_NOW) != 0; }
