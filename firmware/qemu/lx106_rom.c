/* The arithmetic that the lx106's libgcc leaves to the ESP8266's ROM, which QEMU lacks. Floats follow IEEE 754. */
#include <stdint.h>

/* Without an FPU a float travels as its bits do. */
typedef uint32_t float_bits;
#define SIGN 0x80000000u
#define INFINITE 0x7F800000u
#define NOT_A_NUMBER 0x7FC00000u
#define LEADING_ONE 0x00800000u

static inline __attribute__((always_inline)) uint64_t long_product(uint32_t a, uint32_t b)
{
    const uint32_t low = (a & 0xFFFF) * (b & 0xFFFF), first = (a >> 16) * (b & 0xFFFF) + (low >> 16);
    const uint32_t second = (a & 0xFFFF) * (b >> 16) + (first & 0xFFFF);
    return (uint64_t)((a >> 16) * (b >> 16) + (first >> 16) + (second >> 16)) << 32 | a * b;
}

uint64_t __umulsidi3(uint32_t a, uint32_t b) { return long_product(a, b); }

uint64_t __muldi3(uint64_t a, uint64_t b)
{
    const uint32_t crossed = (uint32_t)a * (uint32_t)(b >> 32) + (uint32_t)(a >> 32) * (uint32_t)b;
    return long_product((uint32_t)a, (uint32_t)b) + ((uint64_t)crossed << 32);
}

uint32_t __udivsi3(uint32_t rest, uint32_t divisor)
{
    uint32_t quotient = 0;
    for (int bit = __builtin_clz(divisor | 1) - __builtin_clz(rest | 1); bit >= 0; bit--) {
        if (rest >> bit >= divisor) rest -= divisor << bit, quotient |= 1u << bit;
    }
    return quotient;
}

uint32_t __umodsi3(uint32_t a, uint32_t b) { return a - __udivsi3(a, b) * b; }

uint32_t __divsi3(int32_t a, int32_t b)
{
    const uint32_t quotient = __udivsi3(a < 0 ? -(uint32_t)a : (uint32_t)a, b < 0 ? -(uint32_t)b : (uint32_t)b);
    return (a ^ b) < 0 ? -quotient : quotient;
}

uint64_t __udivmoddi4(uint64_t a, uint64_t b, uint64_t *rest);
int64_t __divmoddi4(int64_t a, int64_t b, int64_t *rest);
uint64_t __udivdi3(uint64_t a, uint64_t b) { return __udivmoddi4(a, b, &a); }
uint64_t __umoddi3(uint64_t a, uint64_t b) { return __udivmoddi4(a, b, &a), a; }
int64_t __divdi3(int64_t a, int64_t b) { return __divmoddi4(a, b, &a); }

/* A shift right whose lowest bit tells whether any ones were lost. */
static uint32_t sticky_shift(uint32_t value, int bits)
{
    return bits < 32 ? value >> bits | (value >> bits << bits != value) : value != 0;
}

/* The float nearest to digits * 2^(exponent - 158), or the even one of two. */
static float_bits rounded(uint32_t sign, int exponent, uint32_t digits)
{
    if (!digits) return sign;
    const int zeros = __builtin_clz(digits);
    digits <<= zeros, exponent -= zeros;
    if (exponent > 254) return sign | INFINITE;
    if (exponent < 1) digits = sticky_shift(digits, 1 - exponent), exponent = 1;
    return sign | (((uint32_t)(exponent - 1) << 23) + (digits >> 8) + ((digits & 0xFF) + (digits >> 8 & 1) > 0x80));
}

/* Of a float without its sign. */
static int exponent_of(float_bits size) { return size < LEADING_ONE ? 1 : (int)(size >> 23); }
static uint32_t digits_of(float_bits size) { return size < LEADING_ONE ? size : size % LEADING_ONE + LEADING_ONE; }

float_bits __addsf3(float_bits a, float_bits b)
{
    const float_bits larger = a << 1 < b << 1 ? b : a, high = larger & ~SIGN, low = (a ^ b ^ larger) & ~SIGN;
    if (high >= INFINITE) return high > INFINITE || (a ^ b) == SIGN ? NOT_A_NUMBER : larger;
    if ((a ^ b) == SIGN) return 0;
    const uint32_t part = sticky_shift(digits_of(low) << 7, exponent_of(high) - exponent_of(low));
    return rounded(larger & SIGN, exponent_of(high) + 1, (digits_of(high) << 7) + ((a ^ b) & SIGN ? -part : part));
}

float_bits __subsf3(float_bits a, float_bits b) { return __addsf3(a, b ^ SIGN); }

float_bits __mulsf3(float_bits a, float_bits b)
{
    const uint32_t sign = (a ^ b) & SIGN;
    a &= ~SIGN, b &= ~SIGN;
    if (a > INFINITE || b > INFINITE) return NOT_A_NUMBER;
    if (a == INFINITE || b == INFINITE) return a && b ? sign | INFINITE : NOT_A_NUMBER;
    if (!a || !b) return sign;
    const int a_zeros = __builtin_clz(digits_of(a)), b_zeros = __builtin_clz(digits_of(b));
    const uint64_t product = long_product(digits_of(a) << a_zeros, digits_of(b) << b_zeros);
    const int exponent = exponent_of(a) - a_zeros + exponent_of(b) - b_zeros - 110;
    return rounded(sign, exponent, (uint32_t)(product >> 32) | ((uint32_t)product != 0));
}

float_bits __floatunsisf(uint32_t value) { return rounded(0, 158, value); }
float_bits __floatsisf(uint32_t value) { return rounded(value & SIGN, 158, value & SIGN ? -value : value); }

uint64_t __fixunssfdi(float_bits value);
uint32_t __fixunssfsi(float_bits value) { return (uint32_t)__fixunssfdi(value); }
