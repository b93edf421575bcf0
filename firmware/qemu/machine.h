/* What the harness needs of a machine in QEMU. NAME.c gives this and starts `main`; NAME.ld lays out its memory. */
#include <stddef.h>
#include <stdint.h>

/* Files in QEMU's working folder. */
int mcugen_open_file(const char *name, int to_write);
size_t mcugen_read_file(int file, void *bytes, size_t size);
void mcugen_write_file(int file, const void *bytes, size_t size);

/* Ends QEMU with this status. A fault ends it with MCUGEN_FAULT. */
enum { MCUGEN_FAULT = 70 };
void mcugen_exit(int status);

/* A timer that counts up and wraps, at 16 to 100 MHz; and a loop of two instructions, by which its rate is found. */
uint32_t mcugen_ticks(void);
void mcugen_spin(uint32_t turns);

uint8_t *mcugen_stack_pointer(void);
