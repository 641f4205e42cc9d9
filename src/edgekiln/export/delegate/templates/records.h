/* What model.h says of the model. Each uint64_t but the mask is a digest, and 0 matches any. */

struct tensor {
    int type, is_variable;
    uint64_t stored_shape, compiled_shape, quantization, contents;
};

struct node {
    int code;
    const char *custom_name;
    uint64_t wiring;
    uint64_t option_mask; /* A bit for each byte of LiteRT's structure that holds an option. */
    uint64_t options;
};

struct port {
    int tensor, rank;
    const int *shape;
};

struct part {
    int first_node;
    uint64_t grouping; /* Of its nodes and their results. */
    const unsigned char *code;
    size_t run, work, perform; /* Offsets in the code. */
    size_t weights;            /* An offset in all the parts' weights. */
    size_t arena_bytes;        /* For a run on one thread. */
    int threads, input_count, port_count;
    const struct port *ports; /* Inputs, and then outputs. */
    int fault_count;
    const char *const *faults;
};

struct subgraph {
    int tensor_count;
    const struct tensor *tensors;
    int node_count;
    const struct node *nodes;
    int part_count;
    const struct part *parts;
    int taken_count;
    const int *taken; /* The nodes of all its parts. */
};
