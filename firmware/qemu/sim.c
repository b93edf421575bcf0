/* QEMU's bare Xtensa machine, for a core without register windows. Files go through its simulator calls. */
#include "machine.h"

enum { EXIT = 1, READ = 3, WRITE = 4, OPEN = 5 };
enum { READ_ONLY = 0, WRITE_ONLY = 1 };

int main(void);

static intptr_t host(intptr_t operation, intptr_t first, intptr_t second, intptr_t third)
{
    register intptr_t a2 __asm__("a2") = operation, a3 __asm__("a3") = first;
    register intptr_t a4 __asm__("a4") = second, a5 __asm__("a5") = third;
    __asm__ volatile("simcall" : "+r"(a2), "+r"(a3) : "r"(a4), "r"(a5) : "memory");
    return a2;
}

int mcugen_open_file(const char *name, int to_write)
{
    return host(OPEN, (intptr_t)name, to_write ? WRITE_ONLY : READ_ONLY, 0);
}

size_t mcugen_read_file(int file, void *bytes, size_t size) { return host(READ, file, (intptr_t)bytes, size); }
void mcugen_write_file(int file, const void *bytes, size_t size) { host(WRITE, file, (intptr_t)bytes, size); }
void mcugen_exit(int status) { host(EXIT, status, 0, 0); }

uint32_t mcugen_ticks(void)
{
    uint32_t ticks;
    __asm__ volatile("rsr.ccount %0" : "=r"(ticks) : : "memory");
    return ticks;
}

void mcugen_spin(uint32_t turns) { __asm__ volatile("1: addi %0, %0, -1\nbnez %0, 1b" : "+r"(turns)); }

__attribute__((used)) void mcugen_run(void) { mcugen_exit(main()); }
__attribute__((used)) void mcugen_fault(void) { mcugen_exit(MCUGEN_FAULT); }

/* QEMU has loaded the data, and its memory starts as zeros. Every vector slides down to the fault. */
__asm__(".pushsection .reset, \"ax\"\n"
        "    j mcugen_start\n"
        ".section .text.start, \"ax\"\n"
        ".balign 1024\n"
        "vectors: .rept 64\n nop.n\n .endr\n"
        "    movi sp, mcugen_stack_top\n"
        "    movi a0, mcugen_fault\n"
        "    jx a0\n"
        ".balign 4\n"
        ".global mcugen_start\n"
        "mcugen_start:\n"
        "    movi a0, vectors\n"
        "    wsr.vecbase a0\n"
        "    movi sp, mcugen_stack_top\n"
        "    movi a0, mcugen_run\n"
        "    jx a0\n"
        ".balign 4\n"
        ".global mcugen_stack_pointer\n"
        "mcugen_stack_pointer:\n"
        "    mov a2, sp\n"
        "    ret\n"
        ".popsection");
