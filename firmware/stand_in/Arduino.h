/* What ports/arduino.cpp needs of an Arduino core, for a QEMU machine that only shares a board's CPU. */
#pragma once

#include <stdint.h>

#define F_CPU 0 /* time means nothing here */

struct Stream {
    void begin(uint32_t) {}
    void flush() {}
    explicit operator bool() { return true; }
    int available() { return 1; } /* read() waits */
    int read();
    void write(uint8_t byte);
};

extern Stream Serial;

inline void delay(uint32_t) {}
inline uint32_t micros() { return 0; }
void setup();
