// Files that the job creates on a tmpfs. They take memory that is in no process's RSS, and their descriptors are
// often closed again before whymem could see them.
#include "hooks.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define TMPFS_MAGIC 0x01021994

HOOKS(open) HOOKS(open64) HOOKS(openat) HOOKS(openat64) HOOKS(creat) HOOKS(creat64) HOOKS(fopen) HOOKS(fopen64)
HOOKS(ftruncate) HOOKS(ftruncate64)

// statfs asks the server on NFS and Lustre, so remember the answer for each device.
static bool on_tmpfs(int file, dev_t device) {
    static uint64_t known[64];
    uint64_t *entry = &known[mix(device, 0) % COUNT(known)], answer = LOAD(*entry);
    if (answer >> 1 != device) {
        struct statfs system;
        answer = device << 1 | (SYSCALL(SYS_fstatfs, file, &system) == 0 && system.f_type == TMPFS_MAGIC);
        PUBLISH(*entry, answer);
    }
    return answer & 1;
}

static void path_of(int file, char *path, size_t capacity) {
    char link[32] = "/proc/self/fd/";
    append_number(link, (uint64_t)file);
    SYSCALL(SYS_readlinkat, AT_FDCWD, link, path, capacity - 1);
}

static int created(int file, uintptr_t caller) {
    if (file < 0 || switched_off()) return file;
    int saved = errno;
    struct stat status;
    if (SYSCALL(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0 &&
        on_tmpfs(file, status.st_dev) && enter(OPENING)) {
        struct wm_event *event = begin_event(WM_TMPFS_FILE, caller);
        event->id = status.st_ino;
        event->amount = status.st_dev;
        path_of(file, event->path, sizeof event->path);
        end_event();
        leave();
    }
    errno = saved;
    return file;
}

// The mode is passed on whether or not it was given: it is an integer in a register, and ignored unless needed.
#define OPEN_BODY(name, ...)                                                                                           \
    va_list rest;                                                                                                      \
    va_start(rest, flags);                                                                                             \
    mode_t mode = va_arg(rest, mode_t);                                                                                \
    va_end(rest);                                                                                                      \
    int file = NEXT(name)(__VA_ARGS__, flags, mode);                                                                   \
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? created(file, CALLER) : file;

EXPORT int open(const char *path, int flags, ...) { OPEN_BODY(open, path) }
EXPORT int open64(const char *path, int flags, ...) { OPEN_BODY(open64, path) }
EXPORT int openat(int folder, const char *path, int flags, ...) { OPEN_BODY(openat, folder, path) }
EXPORT int openat64(int folder, const char *path, int flags, ...) { OPEN_BODY(openat64, folder, path) }
EXPORT int creat(const char *path, mode_t mode) { return created(NEXT(creat)(path, mode), CALLER); }
EXPORT int creat64(const char *path, mode_t mode) { return created(NEXT(creat64)(path, mode), CALLER); }

// shm_open does not pass through open, but whoever creates a segment gives it a size next.
EXPORT int ftruncate(int file, off_t size) { return NEXT(ftruncate)(created(file, CALLER), size); }
EXPORT int ftruncate64(int file, off64_t size) { return NEXT(ftruncate64)(created(file, CALLER), size); }

static FILE *created_stream(FILE *stream, const char *mode, uintptr_t caller) {
    if (stream && mode[0] != 'r') created(fileno(stream), caller);
    return stream;
}

EXPORT FILE *fopen(const char *path, const char *mode) { return created_stream(NEXT(fopen)(path, mode), mode, CALLER); }
EXPORT FILE *fopen64(const char *path, const char *mode) {
    return created_stream(NEXT(fopen64)(path, mode), mode, CALLER);
}

// Exported here even where libc lacks it, so it goes straight to the kernel.
EXPORT int memfd_create(const char *name, unsigned flags) {
    return created((int)SYSCALL(SYS_memfd_create, name, flags), CALLER);
}
