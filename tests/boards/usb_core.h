/* As Arduino.h on the host: a core with native USB, which loses what is written before the port is opened and holds
 * the rest until a flush. With ESP32 defined, the host is on Serial0 instead. */
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int delays;

struct Stream {
    bool has_host;
    void begin(uint32_t) {}
    explicit operator bool() { return has_host && delays > 20; }
    int available()
    {
        struct pollfd input = {0, POLLIN, 0};
        return *this && poll(&input, 1, 0) > 0;
    }
    int read()
    {
        uint8_t byte;
        return ::read(0, &byte, 1) == 1 ? byte : (exit(0), -1);
    }
    void write(uint8_t byte) { *this && putchar(byte); }
    void flush() { fflush(stdout); }
};

#ifdef ESP32
static Stream Serial = {false}, Serial0 = {true};
#define F_CPU 14745600L
#else
static Stream Serial = {true};
extern "C" {
uint32_t SystemCoreClock = 64000000;
}
#endif

static void delay(uint32_t milliseconds)
{
    delays++;
    usleep(1000 * milliseconds);
}

/* Every call takes 2 s, and the first passes the counter's end. */
static uint32_t micros()
{
    static uint32_t now = -3000000;
    return now += 2000000;
}

void setup();

int main()
{
    setup();
}
