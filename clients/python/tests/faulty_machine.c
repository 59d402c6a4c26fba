// Loaded into a process with LD_PRELOAD, to give it the faults of some real machines.
//
// With NO_LOCKS set, every flock succeeds. With CLOCK_ERROR_FILE set, the wall clock is ahead by
// as many seconds as that file says. With STALL_FILE set, no sync returns while that file exists.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int flock(int file, int operation) {
    return getenv("NO_LOCKS") ? 0 : syscall(SYS_flock, file, operation);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    const char *path = getenv("CLOCK_ERROR_FILE");
    if (clock == CLOCK_REALTIME && path) {
        char text[32] = {};
        int file = open(path, O_RDONLY);
        if (read(file, text, sizeof text - 1) > 0) {
            time->tv_sec += atol(text);
        }
        close(file);
    }
    return result;
}

static void stall(void) {
    const char *path = getenv("STALL_FILE");
    while (path && access(path, F_OK) == 0) {
        usleep(10000);
    }
}

int fsync(int file) {
    stall();
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
    stall();
    return syscall(SYS_fdatasync, file);
}
