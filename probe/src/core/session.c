// The life of a process's table: created when first needed, sent to whymem, dropped at a fork. A probe that came late
// also empties it when whymem has gone, and makes a new one for the next whymem.
#include "probe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SHARED_SIZE (sizeof(struct wm_table) + sizeof(struct private_index))
#define MEMFD_CLOEXEC 1

struct wm_table *table;
struct private_index *lookup;

static uint32_t lock;
static struct sockaddr_un recorder = {.sun_family = AF_UNIX};
static socklen_t recorder_length;
static enum { UNSTARTED, ON, OFF } state;
static long owner;
static long unforked_page; // a mapping that a child of vfork shares, and that any other child lacks
static bool is_fork;
static int errno_at_entry;
static uint32_t attachments; // by whymems that came late
static uint64_t recorder_seen_at;

bool started(void) { return state != UNSTARTED; }
bool switched_off(void) { return state == OFF; }
bool forked(void) { return is_fork; }

// The name is abstract, so anyone could bind it once whymem has gone: talk only to our own user, or to root.
int connect_to_recorder(void) {
    int socket = (int)SYSCALL(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) return -1;
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (SYSCALL(SYS_connect, socket, &recorder, recorder_length) == 0 &&
        SYSCALL(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
        (peer.uid == 0 || peer.uid == geteuid()))
        return socket;
    SYSCALL(SYS_close, socket);
    return -1;
}

// For kernels without memfd.
static int create_in_dev_shm(void) {
    char path[] = "/dev/shm/whymem-table-XXXXXXXXXXXX";
    for (char *letter = strchr(path, 'X'); *letter; letter++) *letter = (char)('a' + random_below(26));
    int file = (int)SYSCALL(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0) SYSCALL(SYS_unlinkat, AT_FDCWD, path, 0);
    return file;
}

// A memfd's pages are committed as they are touched, and a kernel that never overcommits refuses one with SIGBUS.
static bool may_refuse_pages(void) {
    char mode = 0;
    long file = SYSCALL(SYS_openat, AT_FDCWD, "/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    SYSCALL(SYS_read, file, &mode, 1);
    SYSCALL(SYS_close, file);
    return mode == '2';
}

static int create_file(void) {
    struct rlimit limit; // growing a file past this limit raises SIGXFSZ
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < SHARED_SIZE) return -1;
    int file = (int)SYSCALL(SYS_memfd_create, "whymem-table", MEMFD_CLOEXEC);
    bool must_reserve = file < 0 || may_refuse_pages(); // /dev/shm may fill, too
    if (file < 0 && (file = create_in_dev_shm()) < 0) return -1;
    if ((must_reserve ? SYSCALL(SYS_fallocate, file, 0, 0, SHARED_SIZE) : SYSCALL(SYS_ftruncate, file, SHARED_SIZE)) == 0)
        return file;
    SYSCALL(SYS_close, file);
    return -1;
}

static bool send_file(int socket, int file) {
    char byte = 0;
    struct iovec payload = {&byte, 1};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof file)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    struct msghdr message = {
        .msg_iov = &payload, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    return SYSCALL(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) == 1;
}

// Other threads read the table without the lock, so its address must stay valid.
static void empty_table(void) {
    SYSCALL(SYS_mmap, table, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1);
}

static bool share(int socket, int file) {
    struct wm_table *mapped = (void *)SYSCALL(SYS_mmap, table, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | (table ? MAP_FIXED : 0), file, 0);
    if (mapped == MAP_FAILED) return false;
    SYSCALL(SYS_madvise, mapped, SHARED_SIZE, MADV_DONTDUMP);
    mapped->header = (struct wm_header){.magic = WM_MAGIC,
                                        .image = getauxval(AT_RANDOM),
                                        .allocator = real_malloc_address(),
                                        .interval = INITIAL_INTERVAL,
                                        .flags = attachments && is_subreaper() ? WM_ADOPTS_ORPHANS : 0,
                                        .blocks = 1,
                                        .nodes = 1,
                                        .text = 1};
    if (!send_file(socket, file) && !remedies.any) {
        if (!table) SYSCALL(SYS_munmap, mapped, SHARED_SIZE);
        return false;
    }
    unforked_page = SYSCALL(SYS_mmap, 0, MIN_PAGE_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (SYSCALL(SYS_madvise, unforked_page, MIN_PAGE_SIZE, MADV_DONTFORK) != 0) unforked_page = 0;
    lookup = (struct private_index *)(mapped + 1);
    PUBLISH(table, mapped);
    PUBLISH(filter, lookup->filter);
    python_describe();
    return true;
}

// Both descriptors are closed again, so the job's own stay as they were, and the kernel frees the table when the
// job and whymem are both done with it, however they end.
static void open_table(void) {
    int socket = connect_to_recorder();
    int file = socket < 0 && !remedies.any ? -1 : create_file(); // remedies use the table, and outlive whymem
    state = file >= 0 && share(socket, file) ? ON : OFF;
    if (file >= 0) SYSCALL(SYS_close, file);
    if (socket >= 0) SYSCALL(SYS_close, socket);
}

// Any other failure, such as a lack of descriptors, says nothing of whymem.
static bool recorder_has_gone(void) {
    errno = 0;
    int socket = connect_to_recorder();
    if (socket >= 0) SYSCALL(SYS_close, socket);
    recorder_seen_at = now_nanoseconds();
    return socket < 0 && (errno == ECONNREFUSED || errno == ENOENT);
}

// A census or the agent may be using the table without the lock.
static bool is_table_idle(void) { return !table || !(LOAD(table->header.activities) & ~(uint64_t)WM_SAMPLING); }

static void go_quiet_if_alone(void) {
    if (now_nanoseconds() - recorder_seen_at < SECOND || !is_table_idle() || !recorder_has_gone()) return;
    state = OFF;
    reset_filter();
    empty_table();
}

bool enter(enum entry how) {
    if (self.busy || state != ON || (how != OPENING && !LOAD(table))) return false;
    // A child of vfork or of a raw clone ran no fork handler, and would write to its parent's table.
    // The first shares its parent's lock, and so may; the second has only a copy, which may be held for ever.
    if (SYSCALL(SYS_getpid) != owner && !(how == FROM_VFORK && readable((uintptr_t)unforked_page))) return false;
    self.busy = true;
    int saved = errno;
    lock_mutex(&lock);
    errno_at_entry = saved;
    if (!table && state == ON) open_table();
    if (attachments && state == ON) go_quiet_if_alone();
    if (self.attachment != attachments) self.attachment = attachments, self.origin = 0;
    begin_activity(WM_SAMPLING);
    if (state == ON) return true;
    leave();
    return false;
}

void leave(void) {
    int saved = errno_at_entry;
    end_activity(WM_SAMPLING);
    unlock_mutex(&lock);
    errno = saved;
    self.busy = false;
}

void begin_activity(enum wm_activity activity) {
    struct wm_table *open = LOAD(table);
    if (open) __atomic_or_fetch(&open->header.activities, activity, __ATOMIC_RELAXED);
}

void end_activity(enum wm_activity activity) {
    struct wm_table *open = LOAD(table);
    if (open) __atomic_and_fetch(&open->header.activities, ~(uint64_t)activity, __ATOMIC_RELAXED);
}

struct wm_event *begin_event(enum wm_event_kind kind, uintptr_t caller) {
    struct wm_event *event = &table->events[table->header.events % WM_EVENTS];
    *event = (struct wm_event){.kind = kind, .stack = stack_with_origin(caller)};
    return event;
}

void end_event(void) { PUBLISH(table->header.events, table->header.events + 1); }

static void after_fork_in_child(void) {
    int saved = errno;
    // A signal handler that forked may return into the probe, which then still needs the mapping.
    if (self.busy) {
        state = OFF;
        if (table) empty_table();
    } else {
        reset_filter();
        if (table) SYSCALL(SYS_munmap, table, SHARED_SIZE);
        table = NULL;
        lock = 0;
    }
    owner = SYSCALL(SYS_getpid);
    is_fork = true;
    self.random = self.tid = self.origin = 0;
    self.countdown = self.saved_countdown = 0; // or all workers would take their first sample at the same place
    tasks_after_fork();
    python_after_fork();
    reclaim_thread_after_fork();
    collector_after_fork();
    errno = saved;
}

// glibc's pthread_atfork is a wrapper that is linked in, and would import a symbol that musl lacks.
static bool on_fork(void (*in_child)(void)) {
    typedef void (*handler)(void);
    int (*glibc)(handler, handler, handler, void *) = next_symbol("__register_atfork");
    if (glibc) return glibc(NULL, NULL, in_child, NULL) == 0;
    int (*musl)(handler, handler, handler) = next_symbol("pthread_atfork");
    return musl && musl(NULL, NULL, in_child) == 0;
}

__attribute__((constructor)) static void start(void) {
    const char *name = getenv("WHYMEM_SOCKET");
    size_t length = name ? strlen(name) : 0;
    if (!length || length >= sizeof recorder.sun_path || is_late() || !on_fork(after_fork_in_child)) {
        state = OFF;
        return;
    }
    memcpy(recorder.sun_path + 1, name, length);
    recorder_length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    owner = SYSCALL(SYS_getpid);
    if (read_remedies()) prepare_reclaim_thread();
    state = ON;
}

// The socket is a file, since a container has abstract names of its own.
const char *start_late(const char *socket) {
    if (!attachments && !on_fork(after_fork_in_child)) return "it has no room for one more fork handler";
    const char *failure = NULL;
    self.busy = true;
    lock_mutex(&lock);
    if (state != ON || (recorder_has_gone() && is_table_idle())) {
        recorder = (struct sockaddr_un){.sun_family = AF_UNIX};
        strncpy(recorder.sun_path, socket, sizeof recorder.sun_path - 1);
        recorder_length = sizeof recorder;
        owner = SYSCALL(SYS_getpid);
        attachments++;
        recorder_seen_at = now_nanoseconds();
        open_table();
        if (state != ON) failure = "it could not send its table to whymem";
    } else if (strcmp(recorder.sun_path, socket)) {
        failure = "another whymem is inside it";
    } else if (!table) {
        open_table();
    }
    unlock_mutex(&lock);
    self.busy = false;
    return failure;
}
