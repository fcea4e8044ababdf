// Builds a seccomp filter, one rule at a time.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

// From <linux/filter.h> and <linux/seccomp.h>, which a musl toolchain may lack.
enum { IF_EQUAL = 0x15, IF_AT_LEAST = 0x35, IF_ANY_BIT = 0x45 };
enum { ALLOW = 0x7fff0000, ASK_SUPERVISOR = 0x7fc00000, FAIL_WITH = 0x00050000 };
static const uint32_t END_PROCESS = 0x80000000;

enum { INSTRUCTION_BYTES = 8 };
struct filter {
    uint16_t length;
    const void *program; // until the next `begin_filter`
};

// Refuses other architectures, and loads the call's number.
void begin_filter(void);
void load_argument(int index); // its lower 32 bits
void load_upper_half(int index);
void return_if(uint16_t test, uint32_t value, uint32_t verdict);
void return_if_among(const int *values, size_t count, uint32_t verdict);
void return_unless(uint16_t test, uint32_t value, uint32_t verdict);
// The rules up to `end_call` apply to this call only.
uint16_t begin_call(int number);
void end_call(uint16_t start, uint32_t otherwise);
// Or the rules after them decide what they have not.
void leave_call(uint16_t start);
struct filter end_filter(uint32_t otherwise);
// Returns as seccomp(2) does.
int install_filter(struct filter filter, unsigned flags);
