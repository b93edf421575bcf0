/* Arm's MPS3 board with its AN547 image: a Cortex-M55. Files go through semihosting. */
#include "machine.h"

#include <string.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define FPGA_COUNTER REGISTER(0x49302018)

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, EXIT_WITH_STATUS = 0x20 };
enum { READ_BINARY = 1, WRITE_BINARY = 5, APPLICATION_EXIT = 0x20026 };

extern char mcugen_heap[], mcugen_heap_end[], mcugen_stack_top[];
int main(void);

static uintptr_t host(uintptr_t operation, uintptr_t first, uintptr_t second, uintptr_t third)
{
    const uintptr_t arguments[] = {first, second, third};
    register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = (uintptr_t)arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

int mcugen_open_file(const char *name, int to_write)
{
    return (int)host(OPEN, (uintptr_t)name, to_write ? WRITE_BINARY : READ_BINARY, strlen(name));
}

size_t mcugen_read_file(int file, void *bytes, size_t size)
{
    return size - host(READ, (uintptr_t)file, (uintptr_t)bytes, size);
}

void mcugen_write_file(int file, const void *bytes, size_t size)
{
    host(WRITE, (uintptr_t)file, (uintptr_t)bytes, size);
}

void mcugen_exit(int status) { host(EXIT_WITH_STATUS, APPLICATION_EXIT, (uintptr_t)status, 0); }
uint32_t mcugen_ticks(void) { return FPGA_COUNTER; }
void mcugen_spin(uint32_t turns) { __asm__ volatile("1: subs %0, #1\nbne 1b" : "+r"(turns) : : "cc"); }
__attribute__((naked)) uint8_t *mcugen_stack_pointer(void) { __asm__("mov r0, sp\nbx lr"); }

/* For newlib's malloc. */
__attribute__((used)) void *_sbrk(ptrdiff_t size)
{
    static char *end = mcugen_heap;
    if (size > mcugen_heap_end - end) return (void *)-1;
    return (end += size) - size;
}

static void fault(void) { mcugen_exit(MCUGEN_FAULT); }

/* QEMU has loaded the data, and its memory starts as zeros. */
void mcugen_start(void)
{
    COPROCESSOR_ACCESS = 0xFu << 20; /* the FPU and Helium */
    __asm__ volatile("dsb\nisb");
    mcugen_exit(main());
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))mcugen_stack_top, mcugen_start, fault, fault, fault, fault, fault,
};
