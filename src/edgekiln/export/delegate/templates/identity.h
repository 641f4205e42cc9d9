/* Whether LiteRT holds the model that was compiled. Each check says what differs, if anything. */

typedef struct {
    char text[256];
} reason;

#define BECAUSE(why, ...) (snprintf((why)->text, sizeof(why)->text, __VA_ARGS__), 0)
#define OTHER_MODEL "it was built for another model: "
#define DIFFERS OTHER_MODEL "%s %d of subgraph %d differs in its %s"

static int matches(uint64_t known, uint64_t found)
{
    return !known || known == found;
}

static const char *tensor_difference(const struct tensor *known, const lite_tensor *tensor)
{
    uint64_t shape = of_list(tensor->shape);
    if (!matches(known->type, tensor->type) || known->is_variable != tensor->is_variable)
        return "type";
    if (!matches(known->stored_shape, shape) && !matches(known->compiled_shape, shape))
        return "shape";
    if (!matches(known->quantization, of_quantization(tensor)))
        return "quantisation";
    return matches(known->contents, of_contents(tensor)) ? 0 : "contents";
}

static const char *node_difference(const struct node *known, const lite_node *node,
    const lite_registration *registration)
{
    const char *name = registration->custom_name ? registration->custom_name : "";
    int is_custom = known->custom_name != 0;
    if (known->code != registration->code || (is_custom && strcmp(known->custom_name, name)))
        return "operator";
    if (known->wiring != of_lists(node->inputs, node->outputs))
        return "inputs or outputs";
    uint64_t options = is_custom ? of_bytes(node->custom_options, node->custom_option_bytes)
                                 : of_options(node->options, known->option_mask);
    return known->options == options ? 0 : "options";
}

/* Delegates add nodes at the end, and LiteRT keeps the ones that they replace. */
static int has_nodes(lite_context *context, int count)
{
    const lite_ints *plan;
    const lite_node *node;
    const lite_registration *registration;
    int last = -1;
    if (context->get_plan(context, &plan))
        return 0;
    for (int i = 0; i < plan->count; i++) {
        int index = plan->items[i];
        if (context->get_node(context, index, &node, &registration))
            return 0;
        if (index >= count && !node->delegate)
            return 0;
        last = index > last ? index : last;
    }
    return last + 1 >= count;
}

static int is_same_subgraph(lite_context *context, int number, reason *why)
{
    const struct subgraph *known = &subgraphs[number];
    const char *difference;
    if (!has_nodes(context, known->node_count))
        return BECAUSE(why, OTHER_MODEL "subgraph %d differs in its number of nodes", number);
    if (context->tensor_count < (size_t)known->tensor_count) /* Kernels add their own. */
        return BECAUSE(why, OTHER_MODEL "subgraph %d has too few tensors", number);
    for (int i = 0; i < known->node_count; i++) {
        const lite_node *node;
        const lite_registration *registration;
        context->get_node(context, i, &node, &registration);
        if ((difference = node_difference(&known->nodes[i], node, registration)))
            return BECAUSE(why, DIFFERS, "node", i, number, difference);
    }
    for (int i = 0; i < known->tensor_count; i++)
        if ((difference = tensor_difference(&known->tensors[i], &context->tensors[i])))
            return BECAUSE(why, DIFFERS, "tensor", i, number, difference);
    return 1;
}

/* A delegate is shown one subgraph at a time, but answers for the whole model. */
static int is_same_model(lite_context *context, reason *why)
{
    for (int number = 0; number < SUBGRAPHS; number++) {
        lite_context *other;
        if (context->acquire(context, number, &other))
            return BECAUSE(why, OTHER_MODEL "there is no subgraph %d", number);
        int is_same = is_same_subgraph(other, number, why);
        context->release(context, number);
        if (!is_same)
            return 0;
    }
    return 1;
}

/* The records at this subgraph's place in the model, or null if there are none. */
static const struct subgraph *subgraph_of(lite_context *context)
{
    lite_context *other;
    for (int i = 0; i < SUBGRAPHS && !context->acquire(context, i, &other); i++) {
        context->release(context, i);
        if (other == context)
            return &subgraphs[i];
    }
    return 0;
}

static const struct part *part_of(const struct subgraph *subgraph, const lite_group *group)
{
    for (int i = 0; i < subgraph->part_count; i++)
        if (subgraph->parts[i].first_node == group->nodes->items[0])
            return &subgraph->parts[i];
    return 0;
}

/* This is also the only sign of which tensors are the subgraph's outputs. */
static int is_grouped_alike(lite_context *context, const struct subgraph *subgraph,
    const lite_ints *taken, reason *why)
{
    const lite_group *groups;
    int count = 0;
    int status = context->preview(context, taken, &groups, &count);
    int is_alike = !status && count == subgraph->part_count;
    for (int i = 0; is_alike && i < count; i++) {
        const struct part *part = part_of(subgraph, &groups[i]);
        is_alike = part && part->grouping == of_lists(groups[i].nodes, groups[i].outputs);
    }
    return is_alike || BECAUSE(why, "LiteRT's parts are not the compiled ones: the model has other "
        "outputs, another delegate came first, or the interpreter is set not to group nodes");
}
