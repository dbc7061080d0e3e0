/* Lets a program that was built for bare-metal RISC-V or Xtensa run under QEMU's user mode: an entry point,
 * and the little of stdio that process_board.py's main uses, as Linux system calls. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __riscv
enum { READ = 63, WRITE = 64, EXIT = 93, GETPPID = 173 };

static long system_call(long number, long first, const void *second, long third)
{
    register long a7 __asm__("a7") = number, a0 __asm__("a0") = first, a2 __asm__("a2") = third;
    register const void *a1 __asm__("a1") = second;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
    return a0;
}
#else
enum { READ = 12, WRITE = 13, EXIT = 118, GETPPID = 150 };

static long system_call(long number, long first, const void *second, long third)
{
    register long a2 __asm__("a2") = number, a6 __asm__("a6") = first, a4 __asm__("a4") = third;
    register const void *a3 __asm__("a3") = second;
    /* SYSCALL, which this assembler lacks */
    __asm__ volatile(".byte 0, 0x50, 0" : "+r"(a2) : "r"(a6), "r"(a3), "r"(a4) : "memory");
    return a2;
}

/* The ESP8266 has these in ROM, so its libgcc lacks them. */
uint64_t __umulsidi3(uint32_t a, uint32_t b)
{
    const uint32_t a_low = a & 0xFFFF, a_high = a >> 16, b_low = b & 0xFFFF, b_high = b >> 16;
    const uint32_t first = a_high * b_low + (a_low * b_low >> 16), second = a_low * b_high + (first & 0xFFFF);
    return (uint64_t)(a_high * b_high + (first >> 16) + (second >> 16)) << 32 | (a * b);
}

uint64_t __muldi3(uint64_t a, uint64_t b)
{
    const uint32_t cross = (uint32_t)a * (uint32_t)(b >> 32) + (uint32_t)(a >> 32) * (uint32_t)b;
    return __umulsidi3((uint32_t)a, (uint32_t)b) + ((uint64_t)cross << 32);
}

int64_t __divdi3(int64_t a, int64_t b)
{
    const uint64_t divisor = b < 0 ? 0 - (uint64_t)b : (uint64_t)b;
    uint64_t bits = a < 0 ? 0 - (uint64_t)a : (uint64_t)a, rest = 0;
    for (int i = 0; i < 64; i++) {
        rest = rest << 1 | bits >> 63;
        bits = bits << 1 | (rest >= divisor);
        rest -= rest >= divisor ? divisor : 0;
    }
    return (int64_t)((a < 0) != (b < 0) ? 0 - bits : bits);
}

int32_t __divsi3(int32_t a, int32_t b)
{
    return (int32_t)__divdi3(a, b);
}

uint32_t __umodsi3(uint32_t a, uint32_t b)
{
    return a - (uint32_t)__divdi3(a, b) * b;
}
#endif

FILE *const stdin = 0, *const stdout = 0;

/* GETPPID has benchmarks/count_instructions.c print its count, so the model's lies between two transfers. */
static size_t transfer(long number, long file, const char *data, size_t size)
{
    size_t done = 0;
    system_call(GETPPID, 0, 0, 0);
    for (long more = 1; done < size && more > 0; done += more > 0 ? (size_t)more : 0) {
        more = system_call(number, file, data + done, (long)(size - done));
    }
    return done;
}

size_t fread(void *data, size_t size, size_t count, FILE *file)
{
    (void)file;
    return transfer(READ, 0, data, size * count);
}

size_t fwrite(const void *data, size_t size, size_t count, FILE *file)
{
    (void)file;
    return transfer(WRITE, 1, data, size * count);
}

int fflush(FILE *file)
{
    (void)file;
    return 0;
}

int main(void);

void _start(void)
{
    system_call(EXIT, main(), 0, 0);
}
