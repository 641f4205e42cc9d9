/* A part, as a kernel of LiteRT's. */

/* Runs that take turns use one arena and the workers. One that comes while they are in use goes
 * alone, in its kernel's own arena. */
struct delegate {
    lite_delegate lite;
    const unsigned char *weights;
    int cpu_status, threads, lock;
    struct block arena;
    struct team *teams[THREADS + 1]; /* By width, since only code of one width can share one. */
};

struct kernel {
    struct delegate *delegate;
    const struct part *part;
    struct block arena;
};

#define FAIL(context, format, ...) \
    ((context)->report(context, "%s: " format, LIBRARY, ##__VA_ARGS__), LITE_ERROR)

static void *create_kernel(lite_context *context, const lite_group *group, size_t size)
{
    struct kernel *kernel = calloc(1, sizeof *kernel);
    if (kernel) {
        kernel->delegate = group->delegate->data;
        kernel->part = part_of(subgraph_of(context), group);
    }
    return kernel;
}

static void destroy_kernel(lite_context *context, void *kernel)
{
    release(&((struct kernel *)kernel)->arena);
    free(kernel);
}

static int has_shape(const lite_tensor *tensor, const struct port *port)
{
    int is_same = tensor->shape->count == port->rank;
    for (int axis = 0; is_same && axis < port->rank; axis++)
        is_same = tensor->shape->items[axis] == port->shape[axis];
    return is_same;
}

static int check_shapes(lite_context *context, const struct port *ports, int count)
{
    for (const struct port *port = ports; port < ports + count; port++) {
        const lite_tensor *tensor = &context->tensors[port->tensor];
        if (has_shape(tensor, port))
            continue;
        char sizes[128] = "";
        for (int i = 0, end = 0; i < port->rank && end < (int)sizeof sizes; i++)
            end += snprintf(sizes + end, sizeof sizes - end, i ? ", %d" : "%d", port->shape[i]);
        return FAIL(context, "tensor %d ('%s') must have the shape that was compiled, [%s].",
            port->tensor, tensor->name ? tensor->name : "", sizes);
    }
    return LITE_OK;
}

static int prepare_kernel(lite_context *context, lite_node *node)
{
    if (!node->kernel)
        return FAIL(context, "out of memory.");
    const struct part *part = ((struct kernel *)node->kernel)->part;
    if (check_shapes(context, part->ports, part->input_count))
        return LITE_ERROR;
    for (int i = part->input_count; i < part->port_count; i++) {
        const struct port *port = &part->ports[i];
        lite_ints *shape = calloc(1 + port->rank, sizeof(int));
        if (!shape)
            return FAIL(context, "out of memory.");
        for (; shape->count < port->rank; shape->count++)
            shape->items[shape->count] = port->shape[shape->count];
        if (context->resize(context, &context->tensors[port->tensor], shape))
            return LITE_ERROR;
    }
    return LITE_OK;
}

/* Null if the part is to run on the calling thread alone. */
static uint64_t *team_for(struct delegate *delegate, const struct part *part)
{
    int threads = part->threads < delegate->threads ? part->threads : delegate->threads;
    struct team **team = &delegate->teams[part->threads];
    if (threads == 1 || !(*team || (*team = calloc(1, sizeof **team))))
        return 0;
    uint64_t *words = muster(*team, part, threads);
    if (words)
        words[TEAM_PERFORM] = (uintptr_t)part->code + part->perform;
    return words;
}

static int run(lite_context *context, const struct kernel *kernel, void *arena, uint64_t *team)
{
    const struct part *part = kernel->part;
    uint64_t frame[FRAME_WORDS] = {0};
    if (!arena)
        return FAIL(context, "out of memory.");
    frame[FRAME_TEAM] = (uintptr_t)team;
    frame[FRAME_WEIGHTS] = (uintptr_t)kernel->delegate->weights + part->weights;
    frame[FRAME_ARENA] = (uintptr_t)arena;
    for (int i = 0; i < part->port_count; i++) {
        const lite_tensor *tensor = &context->tensors[part->ports[i].tensor];
        if (tensor->bytes && !tensor->data)
            return FAIL(context, "tensor %d is not in the CPU's memory.", part->ports[i].tensor);
        frame[FRAME_TENSORS + i] = (uintptr_t)tensor->data;
    }
    int64_t status = ((int64_t (*)(uint64_t *))((uintptr_t)part->code + part->run))(frame);
    if (status == STATUS_CHECK_FAILED)
        return FAIL(context, "%s.", part->faults[frame[FRAME_FAULT] - 1]);
    return status ? FAIL(context, "the compiled code gave status %d.", (int)status) : LITE_OK;
}

static int invoke_kernel(lite_context *context, lite_node *node)
{
    struct kernel *kernel = node->kernel;
    struct delegate *delegate = kernel->delegate;
    const struct part *part = kernel->part;
    /* Other kernels may resize tensors as they run. */
    if (check_shapes(context, part->ports, part->port_count))
        return LITE_ERROR;
    if (!try_lock(&delegate->lock))
        return run(context, kernel, reserve(&kernel->arena, part->arena_bytes), 0);
    uint64_t *team = team_for(delegate, part);
    int status = run(context, kernel, reserve(&delegate->arena, ARENA_BYTES), team);
    unlock(&delegate->lock);
    return status;
}
