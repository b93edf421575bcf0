/* Start-up and timing for any Cortex-M. A port may bring its own timer: the nRF51 has no SysTick. */
#include "port.h"

#define SCB_VTOR REGISTER(0xe000ed08)
#define SCB_CPACR REGISTER(0xe000ed88)
#define CPACR_FPU_FULL_ACCESS (0xfu << 20)
#define SYST_CSR REGISTER(0xe000e010)
#define SYST_RVR REGISTER(0xe000e014)
#define SYST_CVR REGISTER(0xe000e018)
enum { ENABLE = 1, TICKINT = 2, CPU_CLOCK = 4, SYSTICK_BITS = 24, SYSTICK_MAX = (1 << SYSTICK_BITS) - 1 };

extern uint8_t stack_top[];
void runtime_start(void);
void reset(void);

static volatile uint32_t wraps;

static void count_wrap(void)
{
    wraps++;
}

/* A micro:bit's drive tells an image for a v1 from one for a v2 by whether these three vectors are zero. */
#if __ARM_ARCH >= 7
#define MEMORY_BUS_AND_USAGE_FAULTS {harness_fault, harness_fault, harness_fault}
#else
#define MEMORY_BUS_AND_USAGE_FAULTS {0}
#endif

static const struct {
    void *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void), (*faults[3])(void), (*unused[8])(void), (*systick)(void);
} vectors __attribute__((section(".start"), used)) = {
    stack_top, reset, harness_fault, harness_fault, MEMORY_BUS_AND_USAGE_FAULTS, {0}, count_wrap,
};

void reset(void)
{
#if __ARM_ARCH >= 7
    SCB_VTOR = (uint32_t)&vectors; /* a boot loader may have left its own table there */
#endif
#ifdef __ARM_FP
    SCB_CPACR |= CPACR_FPU_FULL_ACCESS;
#endif
    __asm__ volatile("dsb\n\tisb\n\tcpsie i" ::: "memory");
    runtime_start();
}

__attribute__((weak)) void port_timer_start(void)
{
    wraps = 0;
    SYST_RVR = SYSTICK_MAX;
    SYST_CVR = 0;
    SYST_CSR = CPU_CLOCK | TICKINT | ENABLE;
}

__attribute__((weak)) uint32_t port_timer_stop(void)
{
    SYST_CSR = CPU_CLOCK | TICKINT;
    __asm__ volatile("dsb\n\tisb" ::: "memory"); /* a wrap that is pending is counted here */
    const uint32_t part = -SYST_CVR & SYSTICK_MAX; /* it counts down, and a wrap is the step to 0 */
    return wraps << SYSTICK_BITS | part;
}
