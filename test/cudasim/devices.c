#include "devices.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_TENANTS 64

uint64_t device_total(void) {
    const char *mib = getenv("CUDASIM_MIB");
    return (mib ? strtoull(mib, NULL, 10) : 16384) * MIB;
}

unsigned list_tenants(int device, struct tenant *tenants, unsigned room) {
    DIR *folder = opendir(getenv("CUDASIM_STATE"));
    unsigned count = 0;
    for (struct dirent *entry; folder && count < room && (entry = readdir(folder));) {
        int pid = atoi(entry->d_name);
        if (pid <= 0 || kill(pid, 0) != 0) continue;
        uint64_t held[DEVICES];
        int file = openat(dirfd(folder), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (read(file, held, sizeof held) == sizeof held && held[device]) tenants[count++] = (struct tenant){pid, held[device]};
        close(file);
    }
    if (folder) closedir(folder);
    return count;
}

uint64_t device_used(int device) {
    struct tenant tenants[MAX_TENANTS];
    uint64_t used = 0;
    for (unsigned i = list_tenants(device, tenants, MAX_TENANTS); i--;) used += tenants[i].bytes;
    return used;
}

bool charge(int device, int64_t bytes) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t held[DEVICES];
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", getenv("CUDASIM_STATE"), getpid());
    pthread_mutex_lock(&lock);
    bool fits = bytes < 0 || device_used(device) + bytes <= device_total();
    if (fits) {
        held[device] += bytes;
        int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        if (write(file, held, sizeof held) != sizeof held) abort();
        close(file);
    }
    pthread_mutex_unlock(&lock);
    return fits;
}
