/* Start-up and timing for any RV32 core in machine mode.
 *
 * CSR instructions are spelt with .insn, because assemblers disagree on whether rv32imc includes them.
 */
#include "port.h"

#define CSR_WRITE(csr, source) ".insn i 0x73, 1, zero, " source ", " csr "\n"
#define CSR_READ(csr, result) ".insn i 0x73, 2, " result ", zero, " csr "\n"
#define MIE "0x304"
#define MTVEC "0x305"
#define MCYCLE "0xb00 - 0x1000" /* as a signed 12-bit field */

__asm__(".pushsection .start, \"ax\"\n"
        ".global reset\n"
        "reset:\n"
        CSR_WRITE(MIE, "zero")
        "la t0, trap\n"
        CSR_WRITE(MTVEC, "t0")
        "la sp, stack_top\n"
        "tail runtime_start\n"
        ".balign 64\n"
        "trap:\n"
        "la sp, stack_top\n"
        "tail harness_fault\n"
        ".popsection");

static uint32_t started;

static uint32_t cycle_count(void)
{
    uint32_t count;
    __asm__ volatile(CSR_READ(MCYCLE, "%0") : "=r"(count));
    return count;
}

__attribute__((weak)) void port_timer_start(void)
{
    started = cycle_count();
}

__attribute__((weak)) uint32_t port_timer_stop(void)
{
    return cycle_count() - started;
}
