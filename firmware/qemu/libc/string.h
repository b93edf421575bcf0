#include <stddef.h>

void *memset(void *to, int value, size_t size); /* in the compiler's own runtime */
size_t strlen(const char *text);
