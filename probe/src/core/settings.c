// Which remedies this process is under, and the board that it shares with the rest of the job.
#include "probe.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>

struct remedies remedies;
struct wm_board *board;

// A System V segment needs no file and no descriptor, and can be attached for as long as anyone has it: whymem
// need not be alive. WHYMEM_BOARD is its id, its token, and the bound that the job started with.
static struct wm_board *find_board(void) {
    const char *text = getenv("WHYMEM_BOARD");
    if (!text) text = "";
    uint64_t id = parse_number(&text, 10), token = parse_number(&text, 10), bound = parse_number(&text, 10);
    struct shmid_ds segment;
    if (token && SYSCALL(SYS_shmctl, id, IPC_STAT, &segment) == 0 && segment.shm_segsz == sizeof *board) {
        struct wm_board *found = (void *)SYSCALL(SYS_shmat, id, 0, 0);
        if (found != MAP_FAILED && found->token == token) return found;
        if (found != MAP_FAILED) SYSCALL(SYS_shmdt, found);
    }
    // Out of its reach, a process shares a board with its own forks.
    struct wm_board *own =
        (void *)SYSCALL(SYS_mmap, 0, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    if (own == MAP_FAILED) return NULL;
    own->mapped_bound = bound;
    return own;
}

// internal/capture/remedy writes the words, none of which is a part of another.
bool read_remedies(void) {
    static const char shed[] = "shed-mapped=";
    const char *words = getenv("WHYMEM_REMEDIES");
    if (!words || !*words) return false;
    int saved = errno;
    board = find_board();
    errno = saved;
    if (!board) return false;
    const char *size = strstr(words, shed);
    if (size) size += sizeof shed - 1;
    remedies = (struct remedies){.any = true,
                                 .gc = strstr(words, "gc"),
                                 .trim = strstr(words, "trim"),
                                 .freeze = strstr(words, "freeze-before-fork"),
                                 .relief = strstr(words, "relief"),
                                 .mapped_bound = size ? parse_number(&size, 10) : 0};
    return true;
}
