/* nRF51 and nRF52. Settings: TX_PIN and RX_PIN, where P1.n is 32 + n. */
#include "port.h"

#define CLOCK_TASKS_HFCLKSTART REGISTER(0x40000000)
#define CLOCK_EVENTS_HFCLKSTARTED REGISTER(0x40000100)
#define UART0_TASKS_STARTRX REGISTER(0x40002000)
#define UART0_TASKS_STARTTX REGISTER(0x40002008)
#define UART0_EVENTS_RXDRDY REGISTER(0x40002108)
#define UART0_EVENTS_TXDRDY REGISTER(0x4000211c)
#define UART0_ENABLE REGISTER(0x40002500)
#define UART0_PSELTXD REGISTER(0x4000250c)
#define UART0_PSELRXD REGISTER(0x40002514)
#define UART0_RXD REGISTER(0x40002518)
#define UART0_TXD REGISTER(0x4000251c)
#define UART0_BAUDRATE REGISTER(0x40002524)
#define GPIO_OUTSET(pin) REGISTER(0x50000508 + (pin) / 32 * 0x300)
#define GPIO_PIN_CNF(pin) REGISTER(0x50000700 + (pin) / 32 * 0x300 + (pin) % 32 * 4)
enum { UART_ENABLED = 4, PIN_OUTPUT = 3, PIN_INPUT_PULLED_UP = 3 << 2 };

#if __ARM_ARCH >= 7
#define NVMC_ICACHECNF REGISTER(0x4001e540)
#define UICR_APPROTECT REGISTER(0x10001208)
#define APPROTECT_DISABLE REGISTER(0x40000558)
#else
#define TIMER0_TASKS_START REGISTER(0x40008000)
#define TIMER0_TASKS_CLEAR REGISTER(0x4000800c)
#define TIMER0_TASKS_CAPTURE REGISTER(0x40008040)
#define TIMER0_BITMODE REGISTER(0x40008508)
#define TIMER0_PRESCALER REGISTER(0x40008510)
#define TIMER0_CC REGISTER(0x40008540)
enum { TIMER_32_BITS = 3 };

/* Undivided, the timer runs at the nRF51's own 16 MHz. */
void port_timer_start(void)
{
    TIMER0_TASKS_CLEAR = 1;
}

uint32_t port_timer_stop(void)
{
    TIMER0_TASKS_CAPTURE = 1;
    return TIMER0_CC;
}
#endif

uint32_t port_start(void)
{
    CLOCK_EVENTS_HFCLKSTARTED = 0;
    const int emulated = CLOCK_EVENTS_HFCLKSTARTED != 0; /* QEMU's clock registers always read 1 */
    CLOCK_TASKS_HFCLKSTART = 1;
    port_wait(&CLOCK_EVENTS_HFCLKSTARTED, 1, 1); /* without the crystal, the RC oscillator gives the same clock */

    GPIO_OUTSET(TX_PIN) = 1u << TX_PIN % 32;
    GPIO_PIN_CNF(TX_PIN) = PIN_OUTPUT;
    GPIO_PIN_CNF(RX_PIN) = PIN_INPUT_PULLED_UP;
    UART0_PSELTXD = TX_PIN;
    UART0_PSELRXD = RX_PIN;
    UART0_BAUDRATE = (uint32_t)(((uint64_t)BAUD << 32) / 16000000 + 0x800) & 0xfffff000;
    UART0_ENABLE = UART_ENABLED;
    UART0_TASKS_STARTRX = 1;
    UART0_TASKS_STARTTX = 1;
#if __ARM_ARCH >= 7
    NVMC_ICACHECNF = 1;
    APPROTECT_DISABLE = UICR_APPROTECT; /* a newer nRF52 keeps its debug port locked until firmware does this */
#else
    TIMER0_BITMODE = TIMER_32_BITS;
    TIMER0_PRESCALER = 0;
    TIMER0_TASKS_START = 1; /* after the UART: QEMU only sees that it may receive when a timer wakes it */
#endif
    return emulated ? 0 : CLOCK_HZ;
}

uint8_t port_read(void)
{
    while (!UART0_EVENTS_RXDRDY) {
    }
    UART0_EVENTS_RXDRDY = 0; /* before the read, which raises it again if more bytes wait */
    return (uint8_t)UART0_RXD;
}

void port_write(uint8_t byte)
{
    UART0_EVENTS_TXDRDY = 0;
    UART0_TXD = byte;
    while (!UART0_EVENTS_TXDRDY) {
    }
}
