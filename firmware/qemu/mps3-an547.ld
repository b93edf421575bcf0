/* All but the vectors lies in the board's DDR, which holds any model. */
ENTRY(mcugen_start)
SECTIONS {
  .vectors 0 : { KEEP(*(.vectors)) }
  .text 0x60000000 : { *(.text*) *(.rodata*) }
  .ARM.exidx : { *(.ARM.exidx*) }
  .data 0x70000000 : { *(.data*) *(.got*) }
  .bss : { *(.bss*) *(COMMON) }
  mcugen_heap = ALIGN(8);
  mcugen_heap_end = 0x9F000000;
  mcugen_stack_top = 0xA0000000;
  /DISCARD/ : { *(.eh_frame*) }
}
