/* Digests of LiteRT's tensors and nodes. identity.py takes the same of the file's. */

struct digest {
    uint64_t sum, position;
};

static inline __attribute__((always_inline)) void add_word(struct digest *digest, uint64_t word)
{
    word += digest->position += 0x9E3779B97F4A7C15;
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
    word = (word ^ word >> 27) * 0x94D049BB133111EB;
    digest->sum += word ^ word >> 31;
}

static void add_list(struct digest *digest, const lite_ints *list)
{
    int count = list ? list->count : 0;
    for (int i = 0; i < count; i++)
        add_word(digest, list->items[i]);
    add_word(digest, count);
}

static void add_list_of_one(struct digest *digest, int item)
{
    add_word(digest, item);
    add_word(digest, 1);
}

static uint64_t of_list(const lite_ints *list)
{
    struct digest digest = {0};
    add_list(&digest, list);
    return digest.sum;
}

static uint64_t of_lists(const lite_ints *first, const lite_ints *second)
{
    struct digest digest = {0};
    add_list(&digest, first);
    add_list(&digest, second);
    return digest.sum;
}

static uint64_t of_bytes(const unsigned char *bytes, size_t size)
{
    struct digest digest = {0};
    size_t whole = size - size % 8;
    for (size_t i = 0; i < whole; i += 8) {
        uint64_t word;
        __builtin_memcpy(&word, bytes + i, 8);
        add_word(&digest, word);
    }
    if (whole < size) {
        uint64_t word = 0;
        memcpy(&word, bytes + whole, size - whole);
        add_word(&digest, word);
    }
    add_word(&digest, size);
    return digest.sum;
}

static int has_scale(const lite_affine *affine)
{
    for (int i = 0; i < affine->scales->count; i++)
        if (affine->scales->items[i] & INT32_MAX)
            return 1;
    return 0;
}

static uint64_t of_quantization(const lite_tensor *tensor)
{
    const lite_affine *affine = tensor->quantization.affine;
    int kind = tensor->quantization.kind;
    if (kind == LITE_PLAIN || (kind == LITE_AFFINE && !has_scale(affine)))
        return of_list(0);
    if (kind != LITE_AFFINE)
        return kind;

    struct digest digest = {0};
    int count = affine->scales->count, zeros = affine->zero_points->count;
    add_list_of_one(&digest, count > 1 && tensor->shape->count > 1 ? affine->axis : 0);
    for (int i = 0; i < count; i++)
        add_word(&digest, (uint32_t)affine->scales->items[i]);
    add_word(&digest, count);
    for (int i = 0; i < count && zeros; i++) /* Equal zero points may be kept as one. */
        add_word(&digest, affine->zero_points->items[i < zeros ? i : 0]);
    add_word(&digest, count);
    return digest.sum;
}

static uint64_t of_contents(const lite_tensor *tensor)
{
    const lite_sparsity *sparsity = tensor->sparsity;
    struct digest layout = {0};
    if (sparsity) {
        add_list(&layout, sparsity->order);
        add_list(&layout, sparsity->blocked);
        for (int i = 0; i < sparsity->level_count; i++) {
            const lite_level *level = &sparsity->levels[i];
            if (level->is_sparse) {
                add_list(&layout, level->segments);
                add_list(&layout, level->indices);
            } else {
                add_list_of_one(&layout, level->size);
            }
        }
    }
    size_t stored = tensor->allocation == LITE_READ_ONLY ? tensor->bytes : 0;
    return of_bytes(tensor->data, stored) + layout.sum;
}

static uint64_t of_options(const unsigned char *options, uint64_t mask)
{
    struct digest digest = {0};
    int count = 0;
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1)
            add_word(&digest, options ? options[i] : 0), count++;
    add_word(&digest, count);
    return digest.sum;
}
