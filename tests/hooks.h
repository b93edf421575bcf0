/* What instrumented code calls, for chips with no library that has it. As real hooks do, these use up registers. */
#if defined(__arm__) || defined(__riscv) || defined(__AVR__)
#pragma GCC system_header
#ifdef __cplusplus
extern "C" {
#endif
#define HOOK __attribute__((weak, no_instrument_function, optimize("no-stack-protector")))

__attribute__((weak)) extern const unsigned long __stack_chk_guard = 0x5a17c3e9ul;
HOOK void __stack_chk_fail(void) { for (;;) {} }
HOOK void __cyg_profile_func_enter(void *function, void *caller) { volatile long used = (char *)function - (char *)caller; }
HOOK void __cyg_profile_func_exit(void *function, void *caller) { volatile long used = (char *)function - (char *)caller; }
#ifdef __arm__
/* The caller has pushed its own return address, which goes back to lr. */
HOOK __attribute__((naked)) void __gnu_mcount_nc(void)
{
    __asm__("push {r0}\n mov ip, lr\n ldr r0, [sp, #4]\n mov lr, r0\n pop {r0}\n add sp, #4\n bx ip");
}
#else
HOOK void _mcount(void *caller) {}
#endif
#ifdef __cplusplus
}
#endif
#endif
