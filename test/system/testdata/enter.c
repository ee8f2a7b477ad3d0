// enter GROUP COMMAND... runs a command as enroot does: GROUP, the parent of its cgroup, is all that is mounted at
// /sys/fs/cgroup, and it has a cgroup namespace of its own.
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int argc, char **argv) {
    mkdir("/run/parent", 0755);
    if (argc < 3 || unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount(argv[1], "/run/parent", NULL, MS_BIND, NULL) || umount2("/sys/fs/cgroup", MNT_DETACH) ||
        mount("/run/parent", "/sys/fs/cgroup", NULL, MS_MOVE, NULL) || unshare(CLONE_NEWCGROUP)) {
        perror("enter");
        return 1;
    }
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 127;
}
