/* All that is used of the C library, in forms that glibc, musl and bionic agree on. */
#include <stddef.h>
#include <stdint.h>

#ifndef SYSTEM
#define SYSTEM(result, name, parameters) \
    __attribute__((visibility("default"))) result name parameters;
#endif

enum { READ_AND_WRITE = 3, PRIVATE_AND_ANONYMOUS = 0x22, WANTS_HUGE_PAGES = 14, STDERR = 2 };

typedef struct {
    uint64_t room[8];
} semaphore;

SYSTEM(void *, calloc, (size_t count, size_t size))
SYSTEM(void, free, (void *block))
SYSTEM(void *, memcpy, (void *to, const void *from, size_t size))
SYSTEM(void *, memset, (void *to, int byte, size_t size))
SYSTEM(int, strcmp, (const char *left, const char *right))
SYSTEM(long, strtol, (const char *text, char **end, int base))
SYSTEM(int, snprintf, (char *to, size_t size, const char *format, ...))
SYSTEM(int, dprintf, (int file, const char *format, ...))
SYSTEM(void *, mmap, (void *at, size_t size, int access, int flags, int file, long offset))
SYSTEM(int, munmap, (void *at, size_t size))
SYSTEM(int, madvise, (void *at, size_t size, int advice))
SYSTEM(int, getpid, (void))
SYSTEM(int, sched_yield, (void))
SYSTEM(int, pthread_create, (uintptr_t *thread, void *settings, void *(*life)(void *), void *with))
SYSTEM(int, pthread_join, (uintptr_t thread, void **result))
SYSTEM(int, sem_init, (semaphore *it, int is_shared, unsigned count))
SYSTEM(int, sem_destroy, (semaphore *it))
SYSTEM(int, sem_wait, (semaphore *it))
SYSTEM(int, sem_post, (semaphore *it))
