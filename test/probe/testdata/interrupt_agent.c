// Sends SIGINT while the agent runs, which it knows by the probe's test of whether an address can be read.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

// A shell's background job inherits SIGINT as ignored, and Python would leave it so.
__attribute__((constructor)) static void start(void) { signal(SIGINT, SIG_DFL); }

long syscall(long number, ...) {
    static int tests;
    long a[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_rt_sigprocmask && a[0] == -1 && ++tests == 10 && write(1, "interrupting\n", 13)) raise(SIGINT);
    return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
