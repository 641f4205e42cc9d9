/* The layout of LiteRT's structures, as far as a delegate uses them. Members that it has no use
 * for only hold their places. LiteRT adds new ones at the ends. */

enum { LITE_OK, LITE_ERROR };
enum { LITE_READ_ONLY = 1 };           /* An allocation: a constant in the model's file. */
enum { LITE_PLAIN, LITE_AFFINE };      /* Quantisations. */
enum { LITE_ALLOWS_DYNAMIC_SIZES = 1 }; /* A delegate's flag. */

typedef struct {
    int count, items[];
} lite_ints;

typedef struct {
    const lite_ints *scales; /* Floats, which are only ever read as bits. */
    const lite_ints *zero_points;
    int axis;
} lite_affine;

typedef struct {
    int is_sparse, size;
    const lite_ints *segments, *indices;
} lite_level;

typedef struct {
    const lite_ints *order, *blocked;
    const lite_level *levels;
    int level_count;
} lite_sparsity;

typedef struct {
    int type;
    void *data;
    const lite_ints *shape;
    int32_t legacy_quantization[2];
    int allocation;
    size_t bytes;
    const void *file;
    const char *name;
    void *delegate;
    int buffer_handle;
    unsigned char is_stale, is_variable;
    struct {
        int kind;
        const lite_affine *affine;
    } quantization;
    const lite_sparsity *sparsity;
    const lite_ints *shape_signature;
} lite_tensor;

typedef struct lite_context lite_context;

typedef struct lite_delegate {
    void *data;
    int (*prepare)(lite_context *, struct lite_delegate *);
    void *buffer_hooks[3];
    int64_t flags;
    void *opaque_builder;
} lite_delegate;

typedef struct {
    const lite_ints *inputs, *outputs, *intermediates, *temporaries;
    void *kernel;
    const unsigned char *options;
    const unsigned char *custom_options;
    int custom_option_bytes;
    lite_delegate *delegate;
} lite_node;

/* The nodes that become one kernel. */
typedef struct {
    lite_delegate *delegate;
    const lite_ints *nodes, *inputs, *outputs;
} lite_group;

typedef struct {
    void *(*create)(lite_context *, const lite_group *, size_t);
    void (*destroy)(lite_context *, void *kernel);
    int (*prepare)(lite_context *, lite_node *);
    int (*invoke)(lite_context *, lite_node *);
    void *profiling_hook;
    int32_t code;
    const char *custom_name;
    int version;
    void *external, *asynchronous;
    uint64_t in_place;
    uint64_t spare[8]; /* It is passed by value, so a later LiteRT's new members must be zero. */
} lite_registration;

/* One subgraph. */
struct lite_context {
    size_t tensor_count;
    int (*get_plan)(lite_context *, const lite_ints **nodes);
    lite_tensor *tensors;
    void *implementation;
    int (*resize)(lite_context *, lite_tensor *, lite_ints *shape_from_malloc);
    void (*report)(lite_context *, const char *format, ...);
    void *add_tensors;
    int (*get_node)(lite_context *, int index, const lite_node **, const lite_registration **);
    int (*replace)(lite_context *, lite_registration, const lite_ints *nodes, lite_delegate *);
    int recommended_threads;
    void *external_context_hooks[2];
    unsigned char allows_fp16;
    void *profiler, *memory_hooks[5];
    int (*preview)(lite_context *, const lite_ints *nodes, const lite_group **groups, int *count);
    void *tensor_hooks[2], *get_metadata;
    int (*acquire)(lite_context *, int subgraph, lite_context **);
    int (*release)(lite_context *, int subgraph);
};
