/* What the harness needs from a chip. A port is these five functions, plus start-up code that calls main(). */
#pragma once

#include <stdint.h>

#include "board.h" /* CLOCK_HZ, BAUD and the board file's settings */

/* Start the clock and the UART (8N1). Gives the CPU's clock in Hz, or 0 where time means nothing, as in QEMU. */
uint32_t port_start(void);

/* Both wait for the UART. */
uint8_t port_read(void);
void port_write(uint8_t byte);

/* CPU cycles from one call to the other. */
void port_timer_start(void);
uint32_t port_timer_stop(void);

/* For the port to call when the CPU traps. */
void harness_fault(void) __attribute__((noreturn));

#ifdef ARDUINO /* main() is the core's */
int harness_main(void);
#else
#define harness_main main
#endif
#ifndef __cplusplus
int main(void);
#endif

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* Whether some bits took a value in time (at least 50 ms at a reset clock): a dead oscillator must not hang. */
static inline int port_wait(volatile uint32_t *bits, uint32_t mask, uint32_t value)
{
    for (uint32_t tries = 0; tries < 200000; tries++)
        if ((*bits & mask) == value)
            return 1;
    return 0;
}
