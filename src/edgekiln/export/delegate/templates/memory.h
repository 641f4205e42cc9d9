/* Memory for weights and arenas. Large blocks lie on whole huge pages, to spare the TLB. */

enum { HUGE_PAGE = 2 << 20 };

struct block {
    unsigned char *start, *mapping;
    size_t mapped_bytes;
};

/* Maps an empty block, and leaves any other as it is. Null if the system refuses. */
static unsigned char *reserve(struct block *block, size_t size)
{
    if (block->start)
        return block->start;
    size_t alignment = size >= HUGE_PAGE / 4 ? HUGE_PAGE : ALIGNMENT;
    size_t whole = size + -size % alignment, mapped_bytes = whole + alignment;
    unsigned char *mapping = mmap(0, mapped_bytes, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, -1, 0);
    if (mapping == (void *)-1)
        return 0;
    *block = (struct block){mapping + -(uintptr_t)mapping % alignment, mapping, mapped_bytes};
    if (alignment == HUGE_PAGE)
        madvise(block->start, whole, WANTS_HUGE_PAGES);
    return block->start;
}

static void release(struct block *block)
{
    if (block->start)
        munmap(block->mapping, block->mapped_bytes);
    *block = (struct block){0};
}

static int try_lock(int *lock)
{
    return !__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE);
}

static void wait_for_lock(int *lock)
{
    while (!try_lock(lock))
        sched_yield();
}

static void unlock(int *lock)
{
    __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

/* A file's pages are small, so all delegates share one copy of the weights. */
static struct {
    int lock, users;
    struct block block;
} weights;

static const unsigned char *borrow_weights(void)
{
    wait_for_lock(&weights.lock);
    if (!weights.users++ && WEIGHT_BYTES >= HUGE_PAGE / 4 && reserve(&weights.block, WEIGHT_BYTES))
        memcpy(weights.block.start, stored_weights, WEIGHT_BYTES);
    const unsigned char *start = weights.block.start ? weights.block.start : stored_weights;
    unlock(&weights.lock);
    return start;
}

static void return_weights(void)
{
    wait_for_lock(&weights.lock);
    if (!--weights.users)
        release(&weights.block);
    unlock(&weights.lock);
}
