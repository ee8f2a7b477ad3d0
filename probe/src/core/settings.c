// Which remedies are on in this process, and the control segment that it shares with the rest of the job.
#include "probe.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>

struct remedies remedies;
struct wm_job_control *job_control;

// A System V segment needs no file and no descriptor, and can be attached for as long as anyone has it: whymem
// need not be alive. WHYMEM_BOARD is its id, its token, and the bound that the job started with.
static struct wm_job_control *attach_job_control(void) {
    const char *text = getenv("WHYMEM_BOARD");
    if (!text) text = "";
    uint64_t id = parse_number(&text, 10), token = parse_number(&text, 10), bound = parse_number(&text, 10);
    struct shmid_ds segment;
    if (token && SYSCALL(SYS_shmctl, id, IPC_STAT, &segment) == 0 && segment.shm_segsz == sizeof *job_control) {
        struct wm_job_control *found = (void *)SYSCALL(SYS_shmat, id, 0, 0);
        if (found != MAP_FAILED && found->token == token) return found;
        if (found != MAP_FAILED) SYSCALL(SYS_shmdt, found);
    }
    // If the segment cannot be attached, make one that is shared only with this process's forks.
    struct wm_job_control *own =
        (void *)SYSCALL(SYS_mmap, 0, sizeof *job_control, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    if (own == MAP_FAILED) return NULL;
    own->mapped_bound = bound;
    return own;
}

// internal/capture/remedy writes the words, and none is a substring of another.
bool read_remedies(void) {
    static const char option[] = "shed-mapped=";
    const char *words = getenv("WHYMEM_REMEDIES");
    if (!words || !*words) return false;
    int saved = errno;
    job_control = attach_job_control();
    errno = saved;
    if (!job_control) return false;
    const char *size = strstr(words, option);
    if (size) size += sizeof option - 1;
    remedies = (struct remedies){.any = true,
                                 .gc = strstr(words, "gc"),
                                 .trim = strstr(words, "trim"),
                                 .freeze = strstr(words, "freeze-before-fork"),
                                 .relief = strstr(words, "relief"),
                                 .mapped_bound = size ? parse_number(&size, 10) : 0};
    return true;
}
