/* STM32F4 at 3.3 V, on the internal oscillator through the PLL: Nucleo boards have no crystal. Setting: USART. */
#include "port.h"

#define RCC_CR REGISTER(0x40023800)
#define RCC_PLLCFGR REGISTER(0x40023804)
#define RCC_PLLCFGR_PLLM(divider) ((divider) << 0)
#define RCC_PLLCFGR_PLLN(multiplier) ((multiplier) << 6)
#define RCC_PLLCFGR_PLLP(code) ((code) << 16)
#define RCC_PLLCFGR_PLLQ(divider) ((divider) << 24)
#define RCC_CFGR REGISTER(0x40023808)
#define RCC_CFGR_PPRE1(code) ((code) << 10)
#define RCC_CFGR_PPRE2(code) ((code) << 13)
#define RCC_AHB1ENR REGISTER(0x40023830)
#define RCC_AHB1ENR_GPIOAEN (1u << 0)
#define RCC_APB1ENR REGISTER(0x40023840)
#define RCC_APB1ENR_PWREN (1u << 28)
#define RCC_APB2ENR REGISTER(0x40023844)
#define RCC_APB2ENR_USART1EN (1u << 4)
#define PWR_CR REGISTER(0x40007000)
#define PWR_CR_VOS(scale) ((scale) << 14)
#define FLASH_ACR REGISTER(0x40023c00)
#define FLASH_ACR_LATENCY(states) ((states) << 0)
#define FLASH_ACR_PRFTEN (1u << 8)
#define FLASH_ACR_ICEN (1u << 9)
#define FLASH_ACR_DCEN (1u << 10)
#define GPIOA_MODER REGISTER(0x40020000)
#define GPIOA_PUPDR REGISTER(0x4002000c)
#define GPIOA_AFRL REGISTER(0x40020020)
#define GPIOA_AFRH REGISTER(0x40020024)
#define DBG_DBGMCU_IDCODE REGISTER(0xe0042000)
#define USART1_BASE 0x40011000

#include "stm32.h"

#define INTERNAL_HZ 16000000
#define PLL_INPUT_HZ 1000000 /* the F401 multiplies by at least 192 */
#define PLL_DIVIDER (CLOCK_HZ <= 108000000 ? 4 : 2) /* keeps the VCO within 192 to 432 MHz */
#define VCO_HZ (CLOCK_HZ * PLL_DIVIDER)
#define WAIT_STATES ((CLOCK_HZ - 1) / 30000000)
#if CLOCK_HZ % 1000000 || CLOCK_HZ < 48000000 || CLOCK_HZ > 168000000
#error "clock_hz must be whole MHz, from 48 to 168"
#endif
enum { PLL_FIELDS = 0x0f437fff };          /* the other bits must keep their values */
enum { BUS_DIVIDER = 4, DIVIDE_BY_4 = 5 }; /* APB1 takes at most 42 MHz */
enum { HIGHEST_VOLTAGE = 3 };              /* the F407 has only the lower bit */
enum { PIN_ALTERNATE = 2, PULL_UP = 1, FUNCTION_USART = 7 };

/* All but revision A of the F405 and F407, some of which give an F2's device ID. */
static int can_prefetch(void)
{
    const uint32_t device = DBG_DBGMCU_IDCODE & 0xfff, revision = DBG_DBGMCU_IDCODE >> 16;
    return device != 0x411 && !(device == 0x413 && revision == 0x1000);
}

static uint32_t start_clock(void)
{
    RCC_APB1ENR |= RCC_APB1ENR_PWREN;
    RCC_CFGR = RCC_CFGR_PPRE2(DIVIDE_BY_4) | RCC_CFGR_PPRE1(DIVIDE_BY_4);
    RCC_PLLCFGR = (RCC_PLLCFGR & ~(uint32_t)PLL_FIELDS) | RCC_PLLCFGR_PLLM(INTERNAL_HZ / PLL_INPUT_HZ) |
                  RCC_PLLCFGR_PLLN(VCO_HZ / PLL_INPUT_HZ) | RCC_PLLCFGR_PLLP(PLL_DIVIDER / 2 - 1) |
                  RCC_PLLCFGR_PLLQ((VCO_HZ - 1) / 48000000 + 1);
    if (CLOCK_HZ > 84000000)
        PWR_CR |= PWR_CR_VOS(HIGHEST_VOLTAGE);
    const uint32_t access = FLASH_ACR_DCEN | FLASH_ACR_ICEN | FLASH_ACR_LATENCY(WAIT_STATES);
    FLASH_ACR = access | (can_prefetch() ? FLASH_ACR_PRFTEN : 0);
    return port_wait(&FLASH_ACR, access, access) && switch_to_pll() ? CLOCK_HZ : INTERNAL_HZ;
}

static void give_pin_to_usart(unsigned pin)
{
    *(pin < 8 ? &GPIOA_AFRL : &GPIOA_AFRH) |= FUNCTION_USART << pin % 8 * 4;
    GPIOA_PUPDR |= PULL_UP << pin * 2;
    GPIOA_MODER |= PIN_ALTERNATE << pin * 2;
}

uint32_t port_start(void)
{
    const uint32_t clock_hz = has_clock_controller() ? start_clock() : 0;
    RCC_AHB1ENR |= RCC_AHB1ENR_GPIOAEN;
    start_usart(clock_hz / BUS_DIVIDER);
    give_pin_to_usart(RX_PIN);
    give_pin_to_usart(TX_PIN);
    return clock_hz;
}
