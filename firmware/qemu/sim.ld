/* The code lies where the core starts, and the rest in the system RAM. Literals must come before their code. */
ENTRY(mcugen_start)
SECTIONS {
  .text 0x50000000 : { KEEP(*(.reset)) *(.literal.start .text.start) *(.literal* .text*) }
  .rodata 0x60000000 : { *(.rodata*) }
  .data : { *(.data*) }
  .bss : { *(.bss*) *(COMMON) }
  __heap_start = ALIGN(16); /* for picolibc's malloc */
  __heap_end = 0x6F000000;
  mcugen_stack_top = 0x70000000;
  /DISCARD/ : { *(.eh_frame*) }
}
