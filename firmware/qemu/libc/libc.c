/* What the harness needs of a C library, for a compiler that brings none. */
#include <stdlib.h>
#include <string.h>

void *_sbrk(ptrdiff_t size);

typedef struct block {
    size_t size;
    struct block *next_free;
} block;

static block *first_free;

/* The harness asks for a few sizes again and again, so a block serves only its own size. */
void *malloc(size_t size)
{
    block **link = &first_free, *found;
    size = (size + sizeof(block) - 1) & -sizeof(block);
    while (*link && (*link)->size != size) link = &(*link)->next_free;
    if ((found = *link)) *link = found->next_free;
    else if ((found = _sbrk((ptrdiff_t)(sizeof(block) + size))) == (void *)-1) return NULL;
    found->size = size;
    return found + 1;
}

void free(void *bytes)
{
    block *freed = (block *)bytes - 1;
    freed->next_free = first_free;
    first_free = freed;
}

size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length]) length++;
    return length;
}
