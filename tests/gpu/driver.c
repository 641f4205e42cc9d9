/* Stands in for libcuda, so that NVIDIA's own bindings pass our calls on. Its memory is the host's.
   It prints each launch, whose kernel does nothing, and at the end what was never freed. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK, INVALID_VALUE, INVALID_CONTEXT = 201, NOT_FOUND = 500 };

static int depth, alive;

static int make(void **made, size_t size) { return depth ? (*made = calloc(1, size), ++alive, OK) : INVALID_CONTEXT; }
static int drop(void *made) { return depth ? (free(made), --alive, OK) : INVALID_CONTEXT; }
static int nothing(void) { return OK; }
static int handle(void **made) { return make(made, 1); }

static int attribute(int *value, int which)
{
    const int known[] = {[1] = 1024, [8] = 48 << 10, [16] = 20, [18] = 1, [75] = 9, [76] = 0};
    return *value = known[which], OK;
}

static int device(int *found) { return *found = 0, OK; }
static int name(char *text) { return strcpy(text, "Stand-in"), OK; }
static int context(void **found) { return *found = &depth, OK; }
static int push(void) { return ++depth, OK; }
static int pop(void) { return --depth, OK; }
static int load(void **module, const char *text) { return make(module, strlen(text) + 1) || !strcpy(*module, text); }
static int copy(void *to, const void *from, size_t size) { return depth && size ? (memcpy(to, from, size), OK) : INVALID_VALUE; }
static int elapsed(float *milliseconds) { return *milliseconds = 2, OK; }

static int function(const char **found, const char *module, const char *wanted)
{
    char head[100];
    snprintf(head, sizeof head, ".entry %s(", wanted);
    return (*found = strstr(module, head)) ? OK : NOT_FOUND;
}

static int launch(const char *entry, unsigned groups, unsigned y, unsigned z, unsigned items,
                  unsigned rows, unsigned planes, unsigned shared, void *stream, void **arguments)
{
    if (!depth || !stream || y * z * rows * planes != 1 || shared) return INVALID_VALUE;
    printf("%.*s %u %u", (int)strcspn(entry + 7, "("), entry + 7, groups, items);
    const char *last = strchr(entry, ')');
    for (const char *at = strchr(entry, ','); at && at < last; at = strchr(at + 1, ','))
        printf(" %d", *(int32_t *)*++arguments);
    return puts(""), OK;
}

static const struct { const char *name; void *function; } FUNCTIONS[] = {
    {"cuInit", nothing}, {"cuDeviceGet", device}, {"cuDeviceGetName", name},
    {"cuDeviceGetAttribute", attribute}, {"cuDevicePrimaryCtxRetain", context},
    {"cuCtxPushCurrent", push}, {"cuCtxPopCurrent", pop},
    {"cuModuleLoadData", load}, {"cuModuleUnload", drop}, {"cuModuleGetFunction", function},
    {"cuMemAlloc", make}, {"cuMemFree", drop}, {"cuMemAllocHost", make}, {"cuMemFreeHost", drop},
    {"cuMemcpyHtoDAsync", copy}, {"cuMemcpyDtoHAsync", copy}, {"cuLaunchKernel", launch},
    {"cuStreamCreate", handle}, {"cuStreamDestroy", drop}, {"cuStreamSynchronize", nothing},
    {"cuEventCreate", handle}, {"cuEventDestroy", drop},
    {"cuEventRecord", nothing}, {"cuEventElapsedTime", elapsed},
};

int cuGetProcAddress_v2(const char *wanted, void **found)
{
    for (size_t i = 0; i < sizeof FUNCTIONS / sizeof *FUNCTIONS; ++i)
        if (!strcmp(wanted, FUNCTIONS[i].name)) return *found = FUNCTIONS[i].function, OK;
    return *found = 0, NOT_FOUND;
}

__attribute__((destructor)) static void report(void) { printf("left %d %d\n", alive, depth); }
