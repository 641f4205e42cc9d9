/* Stands in for libcuda, so that NVIDIA's own bindings pass our calls on. Its memory is the host's.
   It prints each launch, whose kernel does nothing, and at the end what was never freed. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK, INVALID_VALUE, INVALID_CONTEXT = 201, NOT_FOUND = 500, MOST = 256 };

typedef struct { unsigned id, padding; union { int flag; char bytes[64]; }; } Attribute;
typedef struct { unsigned grid[3], block[3], shared; void *stream; Attribute *attributes; unsigned count; } Config;
typedef struct { void *to; const void *from; size_t size; char text[200]; } Step;
typedef struct { int count; Step steps[MOST]; } Graph;

static int depth, alive;
static Graph *recording;

static int make(void **made, size_t size) { return depth ? (*made = calloc(1, size), ++alive, OK) : INVALID_CONTEXT; }
static int drop(void *made) { return depth ? (free(made), --alive, OK) : INVALID_CONTEXT; }
static int nothing(void) { return OK; }
static int handle(void **made) { return make(made, 1); }

static void perform(const Step *step)
{
    if (step->size) memcpy(step->to, step->from, step->size);
    if (*step->text) puts(step->text), fflush(stdout);
}

static int enqueue(Step step)
{
    if (recording) recording->steps[recording->count++] = step;
    else perform(&step);
    return depth ? OK : INVALID_CONTEXT;
}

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
static int copy(void *to, const void *from, size_t size) { return size ? enqueue((Step){to, from, size, ""}) : INVALID_VALUE; }
static int begin(void) { return make((void **)&recording, sizeof(Graph)); }
static int end(void *stream, Graph **graph) { return *graph = recording, recording = 0, OK; }
static int instantiate(Graph **made, const Graph *graph) { return make((void **)made, sizeof(Graph)) || !memcpy(*made, graph, sizeof(Graph)); }
static int elapsed(float *milliseconds) { return *milliseconds = 2, OK; }

static int function(const char **found, const char *module, const char *wanted)
{
    char head[100];
    snprintf(head, sizeof head, ".entry %s(", wanted);
    return (*found = strstr(module, head)) ? OK : NOT_FOUND;
}

static int launch(const Config *c, const char *entry, void **arguments)
{
    const int is_early = c->count && c->attributes->id == 6 && c->attributes->flag;
    Step step = {0};
    int used = sprintf(step.text, "%.*s %u %u %d", (int)strcspn(entry + 7, "("), entry + 7, c->grid[0], c->block[0], is_early);
    const char *last = strchr(entry, ')');
    for (const char *at = strchr(entry, ','); at && at < last; at = strchr(at + 1, ','))
        used += sprintf(step.text + used, " %d", *(int32_t *)*++arguments);
    return enqueue(step);
}

static int replay(const Graph *graph)
{
    for (int i = 0; i < graph->count; ++i) perform(graph->steps + i);
    return OK;
}

static const struct { const char *name; void *function; } FUNCTIONS[] = {
    {"cuInit", nothing}, {"cuDeviceGet", device}, {"cuDeviceGetName", name},
    {"cuDeviceGetAttribute", attribute}, {"cuDevicePrimaryCtxRetain", context},
    {"cuCtxPushCurrent", push}, {"cuCtxPopCurrent", pop},
    {"cuModuleLoadData", load}, {"cuModuleUnload", drop}, {"cuModuleGetFunction", function},
    {"cuMemAlloc", make}, {"cuMemFree", drop}, {"cuMemAllocHost", make}, {"cuMemFreeHost", drop},
    {"cuMemcpyHtoDAsync", copy}, {"cuMemcpyDtoHAsync", copy}, {"cuLaunchKernelEx", launch},
    {"cuStreamCreate", handle}, {"cuStreamDestroy", drop}, {"cuStreamSynchronize", nothing},
    {"cuStreamBeginCapture", begin}, {"cuStreamEndCapture", end}, {"cuGraphDestroy", drop},
    {"cuGraphInstantiateWithFlags", instantiate}, {"cuGraphExecDestroy", drop}, {"cuGraphLaunch", replay},
    {"cuEventCreate", handle}, {"cuEventDestroy", drop}, {"cuEventRecordWithFlags", nothing},
    {"cuEventRecord", nothing}, {"cuEventElapsedTime", elapsed},
};

int cuGetProcAddress_v2(const char *wanted, void **found)
{
    for (size_t i = 0; i < sizeof FUNCTIONS / sizeof *FUNCTIONS; ++i)
        if (!strcmp(wanted, FUNCTIONS[i].name)) return *found = FUNCTIONS[i].function, OK;
    return *found = 0, NOT_FOUND;
}

__attribute__((destructor)) static void report(void) { printf("left %d %d\n", alive, depth); }
