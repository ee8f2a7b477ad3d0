// hanging_disk FOLDER SWITCH COMMAND...: while the file SWITCH exists, the command's calls on FOLDER do not return,
// as on a hard NFS mount whose server is away. Status 77 means that this kernel cannot hold calls back.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *folder, *hangs;
static int listener;
static sem_t listening;

static bool is_on_disk(const struct seccomp_notif *call) {
    char path[256] = "", link[64];
    if (call->data.nr == SYS_openat || call->data.nr == SYS_newfstatat) {
        struct iovec here = {path, sizeof path - 1}, there = {(void *)call->data.args[1], sizeof path - 1};
        process_vm_readv(call->pid, &here, 1, &there, 1, 0);
    }
    snprintf(link, sizeof link, "/proc/%d/fd/%d", call->pid, (int)call->data.args[0]);
    return strstr(path, folder) || (readlink(link, path, sizeof path - 1) > 0 && strstr(path, folder));
}

static void let_through(__u64 id) {
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){.id = id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

static void *answer(void *unused) {
    static __u64 waiting[4096];
    sem_wait(&listening);
    for (size_t count = 0;;) {
        struct seccomp_notif call = {0};
        bool has_call = poll(&(struct pollfd){listener, POLLIN}, 1, 20) > 0 && ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0;
        bool is_away = access(hangs, F_OK) == 0;
        if (has_call && is_away && is_on_disk(&call)) {
            waiting[count++ % 4096] = call.id;
            dprintf(STDOUT_FILENO, "a call hangs\n");
        } else if (has_call) {
            let_through(call.id);
        }
        while (!is_away && count) let_through(waiting[--count % 4096]);
    }
}

#define HOLD(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)

int main(int count, char **arguments) {
    folder = arguments[1], hangs = arguments[2];
    pthread_t answerer; // started first, and so free of the filter
    sem_init(&listening, 0, 0);
    pthread_create(&answerer, NULL, answer, NULL);
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), HOLD(openat), HOLD(newfstatat), HOLD(fstat),
                                  HOLD(read), HOLD(pread64), HOLD(write), HOLD(getdents64), HOLD(close),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                       &(struct sock_fprog){sizeof rules / sizeof *rules, rules});
    if (listener < 0) return 77;
    sem_post(&listening);
    int child, status;
    if (posix_spawnp(&child, arguments[3], NULL, NULL, arguments + 3, environ) != 0 || waitpid(child, &status, 0) != child) return 1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
