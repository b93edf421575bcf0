/* Serial is QEMU's semihosting console, which every machine has. */
#include "Arduino.h"

enum { SYS_WRITEC = 3, SYS_READC = 7 };

static inline __attribute__((always_inline)) int ask_host(int operation, const void *argument)
{
#ifdef __riscv
#define COPY "mv"
    register int result __asm__("a0") = operation;
    register const void *block __asm__("a1") = argument;
    /* Three uncompressed instructions within one page. */
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli zero, zero, 31\nebreak\nsrai zero, zero, 7\n.option pop"
                     : "+r"(result) : "r"(block) : "memory");
#else
#define COPY "mov"
    register int result __asm__("r0") = operation;
    register const void *block __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
#endif
    return result;
}

Stream Serial;

/* Some versions of QEMU give the byte that was below the stack before they put the new one there. */
int Stream::read()
{
    volatile uint8_t *stack;
    __asm__ volatile(COPY " %0, sp" : "=r"(stack));
    stack[-1] = 0;
    const uint8_t result = (uint8_t)ask_host(SYS_READC, nullptr);
    return result | stack[-1];
}

void Stream::write(uint8_t byte)
{
    ask_host(SYS_WRITEC, &byte);
}

extern "C" int main() /* freestanding, clang would mangle the name */
{
    setup();
}
