/* Worker threads. They live in the compiled code, which parks them soon after a run. */

struct team {
    struct block memory;
    int process, started;
    uintptr_t threads[THREADS];
    semaphore semaphores[THREADS];
};

/* The team's words. The first call starts workers until there are `threads`, counting the caller.
 * If the system refuses one, the others take its share. */
static uint64_t *muster(struct team *team, const struct part *part, int threads)
{
    if (team->memory.start)
        return (uint64_t *)team->memory.start;
    size_t size = 8 * (TEAM_MEMBERS + THREADS * MEMBER_WORDS);
    uint64_t *words = (uint64_t *)reserve(&team->memory, size);
    if (!words)
        return 0;
    words[TEAM_YIELD] = (uintptr_t)sched_yield;
    words[TEAM_PARK] = (uintptr_t)sem_wait;
    words[TEAM_WAKE] = (uintptr_t)sem_post;
    team->process = getpid();
    void *(*work)(void *) = (void *(*)(void *))((uintptr_t)part->code + part->work);
    for (int i = 0; i + 1 < threads; i++) {
        uint64_t *member = words + TEAM_MEMBERS + (i + 1) * MEMBER_WORDS;
        sem_init(&team->semaphores[i], 0, 0);
        member[MEMBER_HANDLE] = (uintptr_t)&team->semaphores[i];
        member[MEMBER_TEAM] = (uintptr_t)words;
        member[MEMBER_NUMBER] = i + 1;
        if (pthread_create(&team->threads[i], 0, work, member))
            break;
        team->started++;
    }
    return words;
}

static void dismiss(struct team *team)
{
    if (team->started && team->process == getpid()) { /* A forked child has none of the threads. */
        __atomic_store_n((uint64_t *)team->memory.start + TEAM_STOP, 1, __ATOMIC_SEQ_CST);
        for (int i = 0; i < team->started; i++) {
            sem_post(&team->semaphores[i]);
            pthread_join(team->threads[i], 0);
            sem_destroy(&team->semaphores[i]);
        }
    }
    release(&team->memory);
}
