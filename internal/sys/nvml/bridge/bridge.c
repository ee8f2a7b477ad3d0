// The bridge loads NVML and makes the calls that whymem asks for, so that whymem can stay static and outlive a driver
// that hangs or crashes. It knows nothing of NVML's functions but that they take up to four integers or pointers.
// ../bridge.go is the other end.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CHANNEL = 3, ARGUMENTS = 4, MOST_MEMORY = 1 << 20 };
enum { SUCCESS = 0, LIBRARY_NOT_FOUND = 12, FUNCTION_NOT_FOUND = 13 }; // NVML's own codes

// `size` bytes of memory follow a request, and come back after the status.
struct request {
    char function[64];
    uint64_t arguments[ARGUMENTS];
    uint16_t pointers; // a bit for each argument that is an offset into the memory
    uint16_t only_looks_up;
    uint32_t size;
};

static struct {
    int64_t status;
    char memory[MOST_MEMORY];
} reply;

static int receive(void *into, size_t size) { return !size || recv(CHANNEL, into, size, MSG_WAITALL) == (ssize_t)size; }

static int serve(void *library, struct request *request) {
    if (!library) return LIBRARY_NOT_FOUND;
    int (*function)(uint64_t, uint64_t, uint64_t, uint64_t) = dlsym(library, request->function);
    if (!function) return FUNCTION_NOT_FOUND;
    if (request->only_looks_up) return SUCCESS;
    uint64_t *a = request->arguments;
    for (int i = 0; i < ARGUMENTS; i++)
        if (request->pointers >> i & 1) a[i] += (uintptr_t)reply.memory;
    return function(a[0], a[1], a[2], a[3]);
}

static void stand_aside(void) {
    // A scheduler sends these to every process of the job's cgroup.
    const int meant_for_the_job[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};
    for (size_t i = 0; i < sizeof meant_for_the_job / sizeof(int); i++) signal(meant_for_the_job[i], SIG_IGN);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); // no core file in the job's folder
    // Stuck in the kernel, we could hold the job's inherited pipes and locks for ever.
    enum { CLOSE_RANGE = 436, USUAL_MOST_FILES = 1024 };
    if (syscall(CLOSE_RANGE, CHANNEL + 1, ~0U, 0))
        for (int file = CHANNEL + 1; file < USUAL_MOST_FILES; file++) close(file);
}

int main(void) {
    stand_aside();
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    struct request request;
    while (receive(&request, sizeof request) && request.size <= MOST_MEMORY && receive(reply.memory, request.size)) {
        reply.status = serve(library, &request);
        ssize_t size = sizeof reply.status + request.size;
        if (send(CHANNEL, &reply, size, MSG_NOSIGNAL) != size) break;
    }
    _exit(0);
}
