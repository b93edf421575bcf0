/* Any board with an Arduino core, through Serial and micros(). The core keeps the clock, the stack and the faults. */
#include <Arduino.h>
#ifdef USE_TINYUSB
#include <Adafruit_TinyUSB.h> /* such a core has Serial only if a sketch includes this */
#endif

extern "C" {
#include "port.h"
}

#if defined(F_CPU)
#define CPU_HZ F_CPU
#elif defined(ARDUINO_ARCH_MBED)
extern "C" uint32_t SystemCoreClock;
#define CPU_HZ SystemCoreClock
#else
#define CPU_HZ CLOCK_HZ
#endif

static Stream *line = &Serial;
static bool has_unsent; /* USB holds bytes back until it has a whole packet */
static uint32_t started;

static void send_all()
{
    if (has_unsent)
        line->flush();
    has_unsent = false;
}

/* Over native USB, what is written before the host opens the port is lost. Unlike a busy loop, delay() lets the
 * core's USB task run and feeds its watchdog. */
static void wait_for_host()
{
#if defined(ESP32) && ARDUINO_USB_CDC_ON_BOOT /* the cable may be in the chip's own USB, or in a bridge to its UART */
    Serial0.begin(BAUD);
    while (!Serial.available() && !Serial0.available())
        delay(1);
    if (Serial0.available())
        line = &Serial0;
#else
    while (!Serial && !Serial.available())
        delay(1);
#endif
}

uint32_t port_start(void)
{
#ifdef ARDUINO_NRF52_ADAFRUIT
    dwt_enable(); /* or micros() only counts FreeRTOS's ticks, of a millisecond */
#endif
    Serial.begin(BAUD);
    wait_for_host();
    return CPU_HZ;
}

uint8_t port_read(void)
{
    send_all();
    int byte;
    while (!line->available() || (byte = line->read()) < 0)
        delay(1);
    return (uint8_t)byte;
}

void port_write(uint8_t byte)
{
    line->write(byte);
    has_unsent = true;
}

void port_timer_start(void)
{
    send_all(); /* so that the line's interrupts are not timed */
    started = micros();
}

uint32_t port_timer_stop(void)
{
    const uint32_t elapsed = micros() - started;
    return elapsed * (CPU_HZ / 1000000) + elapsed / 1000 * (CPU_HZ % 1000000 / 1000);
}

void setup()
{
    harness_main();
}

void loop()
{
}
