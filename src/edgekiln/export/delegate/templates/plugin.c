/* The two functions that LiteRT looks for, and the choice between taking a model and declining. */
#include "system.h"

#include "litert.h"
#include "records.h"

#include "model.h"

#include "digests.h"
#include "identity.h"
#include "memory.h"
#include "team.h"

#include "kernel.h"

#define EXPORTED __attribute__((visibility("default")))

/* Declining is no failure, so Python would never show what the error reporter is told. */
static int decline(lite_context *context, const reason *why)
{
    if (HAS_STDERR)
        dprintf(STDERR, "%s leaves the model to LiteRT, as %s.\n", LIBRARY, why->text);
    else
        context->report(context, "%s leaves the model to LiteRT, as %s.", LIBRARY, why->text);
    return LITE_OK;
}

static int suits_cpu(const struct delegate *delegate, reason *why)
{
    int status = delegate->cpu_status;
    return !status || BECAUSE(why, "it was built for %s, and %s", TARGET, cpu_messages[status]);
}

/* Called for each subgraph in turn. */
static int take_nodes(lite_context *context, lite_delegate *lite)
{
    static const lite_registration registration = {create_kernel, destroy_kernel, prepare_kernel,
        invoke_kernel, .custom_name = "edgekiln", .version = 1};
    const struct subgraph *subgraph = subgraph_of(context);
    int is_first = subgraph == subgraphs;
    reason why;
    if (!subgraph || !(is_first || subgraph->part_count))
        return LITE_OK;
    if (!suits_cpu(lite->data, &why) || !is_same_model(context, &why))
        return is_first ? decline(context, &why) : LITE_OK; /* Saying it once is enough. */
    if (!subgraph->part_count)
        return LITE_OK;

    lite_ints *taken = calloc(1 + subgraph->taken_count, sizeof(int));
    if (!taken)
        return FAIL(context, "out of memory.");
    taken->count = subgraph->taken_count;
    memcpy(taken->items, subgraph->taken, taken->count * sizeof(int));
    int status = is_grouped_alike(context, subgraph, taken, &why)
        ? context->replace(context, registration, taken, lite)
        : decline(context, &why);
    free(taken);
    return status;
}

static int read_option(const char *key, const char *value, int *threads, reason *why)
{
    char *end;
    if (strcmp(key, "num_threads"))
        return BECAUSE(why, "%s has no option '%s', only num_threads", LIBRARY, key);
    long count = strtol(value, &end, 10);
    if (*end || count < 1)
        return BECAUSE(why, "num_threads must be a whole number from 1 up, not '%s'", value);
    *threads = count < THREADS ? count : THREADS;
    return 1;
}

/* On RISC-V the check borrows a signal's handler, so only one may be under way. */
static int check_cpu(void)
{
    static int lock;
    wait_for_lock(&lock);
    int status = edgekiln_check_cpu();
    unlock(&lock);
    return status;
}

EXPORTED lite_delegate *tflite_plugin_create_delegate(const char *const *keys,
    const char *const *values, size_t count, void (*report)(const char *))
{
    reason why = {"out of memory"};
    int threads = THREADS, is_sound = 1;
    /* Python passes the count as an int, which leaves the upper half of the register undefined. */
    for (int i = 0; is_sound && i < (int)count; i++)
        is_sound = read_option(keys[i], values[i], &threads, &why);
    struct delegate *delegate = is_sound ? calloc(1, sizeof *delegate) : 0;
    if (!delegate) {
        if (report)
            report(why.text);
        return 0;
    }
    /* Without the flag, LiteRT fails on any model that has a tensor of varying size. */
    delegate->lite = (lite_delegate){delegate, take_nodes, .flags = LITE_ALLOWS_DYNAMIC_SIZES};
    delegate->weights = borrow_weights();
    delegate->cpu_status = check_cpu();
    delegate->threads = threads;
    return &delegate->lite;
}

EXPORTED void tflite_plugin_destroy_delegate(lite_delegate *lite)
{
    if (!lite)
        return;
    struct delegate *delegate = lite->data;
    for (int width = 0; width <= THREADS; width++) {
        if (delegate->teams[width])
            dismiss(delegate->teams[width]);
        free(delegate->teams[width]);
    }
    release(&delegate->arena);
    return_weights();
    free(delegate);
}
