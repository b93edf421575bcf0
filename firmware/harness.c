/* Runs the stored samples at reset and prints the verdict, then answers requests on the UART.
 *
 * A frame is FLAG, the escaped bytes and their CRC-32, FLAG. Numbers are little-endian, as all these CPUs are.
 *   request: kind, tag[4], for CALC, CLASSIFY and DECIDE the inputs, and for PUSH_BLOCK the readings and their count
 *   reply:   kind in lower case, tag[4], hash[8], stack bytes never used, then
 *            for HELLO: clock in Hz, samples stored, samples passed, the board's name
 *            for PUSH_BLOCK: cycles, sizeof(int), the result, the number of new results
 *            for DECIDE: cycles, sizeof(int), the result
 *            for CALC: cycles, outputs; for CLASSIFY: the class; for RESET, or for a call before any: nothing
 * A request calls the model once. model.h gives the model's buffers and functions, and their letters.
 */
#include <stddef.h>
#ifdef __AVR__
#include <avr/pgmspace.h> /* first: it uses names that the headers below make macros */
#endif

#include "model.h"
#include "port.h"

enum { FLAG = 0x7e, ESCAPE = 0x7d, FLIP = 0x20, PAINT = 0xc5 };
enum { HELLO = 'H', DAMAGED = 'D', LOWER_CASE = 0x20 };
#define CRC_POLYNOMIAL 0xedb88320
#define CRC_RESIDUE 0xdebb20e3 /* of any bytes followed by their own CRC */

#ifdef __AVR__
/* Placed after the code, so that it cannot push the model's tables out of the first 64 KB. */
#define IN_FLASH __attribute__((section(".fini7"), aligned(2)))
#if FLASHEND > 0xffff
#define STORED_BYTE(offset) pgm_read_byte_far(pgm_get_far_address(stored) + (offset))
#else
#define STORED_BYTE(offset) pgm_read_byte((const uint8_t *)&stored + (offset))
#endif
#define stack_bottom __heap_start
#else
#define IN_FLASH
#define STORED_BYTE(offset) (((const uint8_t *)&stored)[offset])
#endif

static uint8_t header[5]; /* the request's kind and tag */
static uint32_t crc;

/* A sample is the inputs, then for each element of the outputs its lowest and highest right value. */
#define SAMPLE_BYTES (INPUT_BYTES + 2 * OUTPUT_BYTES)
#define AT(member) offsetof(struct stored, member)

static const struct stored {
    uint8_t hash[8];
    char board[sizeof BOARD_NAME], title[sizeof TITLE];
    char verdict[2][9], of[5], comma[3], cycles_at[12], hz[4], end[3], fault[24];
    uint8_t samples[SAMPLE_COUNT * SAMPLE_BYTES + 1];
} stored IN_FLASH = {
    {MODEL_HASH}, BOARD_NAME, TITLE,
    {"FAILED, ", "passed, "}, " of ", ", ", " cycles at ", " Hz", "\r\n", "\r\nmcugen: CPU fault\r\n",
    {
#include "samples.h"
    },
};

static __attribute__((noinline)) uint8_t stored_byte(size_t offset)
{
    return STORED_BYTE(offset);
}

static void load(void *bytes, size_t offset, size_t count)
{
    for (uint8_t *next = bytes; count--;)
        *next++ = stored_byte(offset++);
}

static void print(size_t offset)
{
    for (uint8_t letter; (letter = stored_byte(offset++)) != 0;)
        port_write(letter);
}

static __attribute__((noinline)) void print_number(uint32_t number)
{
    uint8_t digits[10], count = 0;
    do
        digits[count++] = (uint8_t)('0' + number % 10);
    while (number /= 10);
    while (count)
        port_write(digits[--count]);
}

void harness_fault(void)
{
    print(AT(fault));
    for (;;) {
    }
}

#if MEASURES_STACK
extern volatile uint8_t stack_bottom[];

static __attribute__((noinline)) void paint_stack(void)
{
    volatile uint8_t here;
    for (volatile uint8_t *next = stack_bottom; (uintptr_t)next + 4 * sizeof next < (uintptr_t)&here; next++)
        *next = PAINT;
}

static size_t unused_stack(void)
{
    size_t count = 0;
    while (stack_bottom[count] == PAINT)
        count++;
    return count;
}
#else
#define paint_stack() ((void)0)
#define unused_stack() UINT32_MAX
#endif

static uint32_t timed_calc(void)
{
    port_timer_start();
    (void)MODEL_CALC();
    return port_timer_stop();
}

static int gives_result(uint8_t kind)
{
    return (MODEL_STREAMS && kind == PUSH_BLOCK) || (MODEL_DECIDES && kind == DECIDE);
}

#if MODEL_STREAMS || MODEL_DECIDES
static uint32_t timed_result(uint8_t kind)
{
    port_timer_start();
    if (!MODEL_STREAMS || (MODEL_DECIDES && kind == DECIDE))
        (void)MODEL_DECIDE();
    else
        pushed.results = MODEL_PUSH_BLOCK();
    return port_timer_stop();
}
#endif

static size_t argument_bytes(void)
{
#if MODEL_STREAMS
    if (header[0] == PUSH_BLOCK)
        return sizeof block;
#endif
    const uint8_t kind = header[0];
    return MODEL_TAKES_INPUTS && (kind == CALC || kind == CLASSIFY || gives_result(kind)) ? INPUT_BYTES : 0;
}

static uint8_t *argument_byte(size_t at)
{
#if MODEL_STREAMS
    if (!MODEL_TAKES_INPUTS || header[0] == PUSH_BLOCK)
        return (uint8_t *)&block + at;
#endif
    return input_byte(at);
}

#define CHECK_OUTPUT(type, values)                                              \
    for (size_t index = 0; index < sizeof values / sizeof(type); index++) {     \
        type range[2];                                                          \
        load(range, offset, sizeof range);                                      \
        offset += sizeof range;                                                 \
        if (!(range[0] <= values[index] && values[index] <= range[1]))          \
            return 0;                                                           \
    }

static uint8_t outputs_are_right(size_t offset)
{
    MODEL_OUTPUTS(CHECK_OUTPUT)
    return 1;
}

/* Gives the number of samples that passed. For a model with state they are its first calls, with no reset. */
static uint8_t self_test(uint32_t clock_hz)
{
    uint32_t cycles = 0;
    uint8_t passed = 0;
    print(AT(title));
    for (size_t at = AT(samples); at != AT(samples) + SAMPLE_COUNT * SAMPLE_BYTES; at += SAMPLE_BYTES) {
        for (size_t index = 0; index < INPUT_BYTES; index++)
            *input_byte(index) = stored_byte(at + index);
        cycles = timed_calc();
        passed += outputs_are_right(at + INPUT_BYTES);
    }
    if (SAMPLE_COUNT) {
        print(passed == SAMPLE_COUNT ? AT(verdict[1]) : AT(verdict[0]));
        print_number(passed);
        print(AT(of));
        print_number(SAMPLE_COUNT);
    }
    if (SAMPLE_COUNT && clock_hz) {
        print(AT(comma));
        print_number(cycles);
        print(AT(cycles_at));
        print_number(clock_hz);
        print(AT(hz));
    }
    print(AT(end));
    return passed;
}

static void add_to_crc(uint8_t byte)
{
    uint32_t sum = crc ^ byte;
    for (uint8_t bit = 0; bit < 8; bit++)
        sum = (uint8_t)sum & 1 ? sum >> 1 ^ CRC_POLYNOMIAL : sum >> 1;
    crc = sum;
}

/* Wait for a frame and give its kind. Inputs go straight to their buffers: a small chip has no room for a copy. */
static uint8_t receive(void)
{
    size_t count = 0;
    crc = 0xffffffff;
    for (uint8_t byte; (byte = port_read()) != FLAG || !count;) {
        if (byte == FLAG)
            continue;
        if (byte == ESCAPE)
            byte = port_read() ^ FLIP;
        add_to_crc(byte);
        if (count < sizeof header)
            header[count] = byte;
        else if (count - sizeof header < argument_bytes())
            *argument_byte(count - sizeof header) = byte;
        if (count != SIZE_MAX)
            count++;
    }
    const size_t expected = sizeof header + sizeof crc + argument_bytes();
    return crc == CRC_RESIDUE && count == expected ? header[0] : DAMAGED;
}

static void send_byte(uint8_t byte)
{
    add_to_crc(byte);
    if (byte == FLAG || byte == ESCAPE) {
        port_write(ESCAPE);
        byte ^= FLIP;
    }
    port_write(byte);
}

static void send_stored(size_t offset, uint8_t count)
{
    while (count--)
        send_byte(stored_byte(offset++));
}

static __attribute__((noinline)) void send_number(uint32_t number)
{
    for (uint8_t count = 0; count < 4; count++, number >>= 8)
        send_byte((uint8_t)number);
}

/* The host repeats a request whose reply it missed, and that must not advance the state again. */
static uint8_t is_repeated(void)
{
    static uint8_t last[sizeof header];
    uint8_t same = 1;
    for (uint8_t index = 0; index < sizeof header; index++) {
        same &= last[index] == header[index];
        last[index] = header[index];
    }
    return same;
}

int harness_main(void)
{
    paint_stack();
    const uint32_t clock_hz = port_start();
    const uint8_t passed = self_test(clock_hz);
    uint8_t state_is_known = !MODEL_KEEPS_STATE; /* until a RESET, so that the host notices a restart */
    uint32_t result = 0;                         /* cycles or a class */
    for (;;) {
        const uint8_t kind = receive();
        const uint8_t is_call = MODEL_TAKES_INPUTS && (kind == CALC || kind == CLASSIFY);
        if (MODEL_KEEPS_STATE && kind == RESET) {
            (void)MODEL_RESET();
            state_is_known = 1;
        }
        if (is_call && state_is_known && !(MODEL_KEEPS_STATE && is_repeated()))
            result = kind == CALC ? timed_calc() : (unsigned)MODEL_CLASSIFY();
#if MODEL_STREAMS || MODEL_DECIDES
        if (gives_result(kind) && state_is_known && !(MODEL_KEEPS_STATE && is_repeated()))
            result = timed_result(kind);
#endif
        port_write(FLAG);
        crc = 0xffffffff;
        header[0] = kind | LOWER_CASE;
        for (uint8_t index = 0; index < sizeof header; index++)
            send_byte(header[index]);
        send_stored(AT(hash), sizeof stored.hash);
        send_number(unused_stack());
        if (is_call && state_is_known) {
            send_number(result);
            for (size_t index = 0; kind == CALC && index < OUTPUT_BYTES; index++)
                send_byte(*output_byte(index));
#if MODEL_STREAMS || MODEL_DECIDES
        } else if (gives_result(kind) && state_is_known) {
            send_number(result);
            send_byte(sizeof(int));
            for (size_t index = 0; index < (!MODEL_STREAMS || kind == DECIDE ? sizeof pushed.as : sizeof pushed); index++)
                send_byte(((uint8_t *)&pushed)[index]);
#endif
        } else if (kind == HELLO) {
            send_number(clock_hz);
            send_byte(SAMPLE_COUNT);
            send_byte(passed);
            send_stored(AT(board), sizeof stored.board - 1);
        }
        send_number(~crc);
        port_write(FLAG);
    }
}
