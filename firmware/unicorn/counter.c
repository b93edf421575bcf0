/* Unicorn's hooks for `mcugen bench`, which run too often for Python. mcugen/runners/counter.py mirrors the
 * structures, and prices each block when it first runs. */
#include <stdint.h>

#define IT_STATE 0x0600fc00u /* the bits of an IT block, in the status register */

/* One for each half-word of flash, where a block may start. */
struct block {
    uint32_t bytes, cycles, conditional;
    uint32_t layer; /* counted from 1, where a layer's function starts */
};

/* Keeps the lines of each set that were used last. */
struct cache {
    uint32_t sets, ways;
    uint64_t clock;
    uint32_t *lines; /* set by set; lines count from 1, and 0 is none */
    uint64_t *used;  /* for each line of flash: when, or 0 if it is not kept */
};

struct flash {
    uint32_t line_shift, wait_states, prefetch;
    struct cache *code, *constants;
    uint32_t reads, stalls; /* of the running block */
    uint64_t *waits;        /* by layer */
};

struct counter {
    uint32_t flash_start, flash_bytes, stack_bottom, taken_branch, flash_count;
    int stack_pointer, status; /* Unicorn's names of registers */
    uint32_t deepest, layer, next_address;
    struct block *blocks, *running;
    struct flash *flashes;
    uint64_t *cycles; /* by layer */
    void (*price)(uint32_t address, uint32_t bytes);
    int (*read_register)(void *engine, int name, void *value);
    int (*write_register)(void *engine, int name, const void *value);
};

/* Whether the line had to be read. */
static inline uint32_t fetch(struct cache *cache, uint32_t line)
{
    const uint32_t missed = !cache->used[line];
    if (!cache->ways) return 1;
    if (missed) {
        uint32_t *const set = cache->lines + line % cache->sets * cache->ways, *oldest = set;
        for (uint32_t *way = set + 1; way != set + cache->ways; way++)
            if (cache->used[*way] < cache->used[*oldest]) oldest = way;
        cache->used[*oldest] = 0;
        *oldest = line;
    }
    cache->used[line] = ++cache->clock;
    return missed;
}

static uint32_t line_of(const struct counter *counter, const struct flash *flash, uint32_t address)
{
    return ((address - counter->flash_start) >> flash->line_shift) + 1;
}

/* A block waits for its stalls, or for the flash to deliver all its lines, whichever takes longer. */
void finish_block(struct counter *counter)
{
    if (!counter->running) return;
    for (struct flash *flash = counter->flashes; flash != counter->flashes + counter->flash_count; flash++) {
        const uint32_t delivery = flash->reads * (flash->wait_states + 1), stalled = flash->stalls * flash->wait_states;
        const uint32_t own = counter->running->cycles;
        flash->waits[counter->layer] += delivery > own + stalled ? delivery - own : stalled;
    }
    counter->running = 0;
}

void on_block(void *engine, uint64_t start, uint32_t bytes, struct counter *counter)
{
    const uint32_t address = (uint32_t)start, is_jump = address != counter->next_address;
    struct block *const block = counter->blocks + (address - counter->flash_start) / 2;
    (void)engine;
    finish_block(counter);
    if (block->bytes != bytes) counter->price(address, bytes);
    if (block->layer) counter->layer = block->layer - 1;
    counter->cycles[counter->layer] += block->cycles + (is_jump ? counter->taken_branch : 0);
    counter->running = block;
    counter->next_address = address + bytes;
    for (struct flash *flash = counter->flashes; flash != counter->flashes + counter->flash_count; flash++) {
        uint32_t line = line_of(counter, flash, address);
        const uint32_t last = line_of(counter, flash, address + bytes - 1), first_missed = fetch(flash->code, line);
        flash->reads = first_missed;
        while (line++ != last) flash->reads += fetch(flash->code, line);
        flash->stalls = !flash->prefetch ? flash->reads : is_jump ? first_missed : 0;
    }
}

void on_access(void *engine, int kind, uint64_t start, int size, int64_t value, struct counter *counter)
{
    const uint32_t address = (uint32_t)start, bytes = (uint32_t)size;
    uint32_t word = 0;
    (void)kind, (void)value;
    if (address - counter->flash_start < counter->flash_bytes) {
        for (struct flash *flash = counter->flashes; flash != counter->flashes + counter->flash_count; flash++) {
            const uint32_t last = line_of(counter, flash, address + bytes - 1);
            for (uint32_t line = line_of(counter, flash, address); line <= last; line++)
                if (fetch(flash->constants, line)) flash->reads++, flash->stalls++;
        }
    } else if (address >= counter->stack_bottom) {
        counter->read_register(engine, counter->stack_pointer, &word);
        if (word < counter->deepest) counter->deepest = word;
        if (address < counter->deepest) counter->deepest = address;
    }
    if (address & (bytes - 1) & 3) counter->cycles[counter->layer] += bytes == 4 && address % 2 ? 2 : 1;
    /* A memory hook makes Unicorn 2.1 leave IT state behind, and it would skip a later instruction. */
    if (counter->running && counter->running->conditional) {
        counter->read_register(engine, counter->status, &word);
        if (word & IT_STATE) {
            word &= ~IT_STATE;
            counter->write_register(engine, counter->status, &word);
        }
    }
}
