#include "bpf.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define ARCHITECTURE 0xc000003e
#elif defined(__aarch64__)
#define ARCHITECTURE 0xc00000b7
#else
#error "only x86-64 and AArch64 are supported"
#endif
enum { LOAD = 0x20, RETURN = 0x06, SET_FILTER = 1 };
enum { NUMBER_AT = 0, ARCHITECTURE_AT = 4, ARGUMENTS_AT = 16 };

static struct instruction {
    uint16_t code;
    uint8_t skip_if_true, skip_if_false;
    uint32_t value;
} program[384];
static uint16_t length;

static void emit(uint16_t code, uint32_t value) {
    program[length++] = (struct instruction){.code = code, .value = value};
}

void begin_filter(void) {
    length = 0;
    emit(LOAD, ARCHITECTURE_AT);
    return_unless(IF_EQUAL, ARCHITECTURE, FAIL_WITH | ENOSYS);
    emit(LOAD, NUMBER_AT);
}

void load_argument(int index) { emit(LOAD, ARGUMENTS_AT + 8 * index); }
void load_upper_half(int index) { emit(LOAD, ARGUMENTS_AT + 8 * index + 4); }

void return_if(uint16_t test, uint32_t value, uint32_t verdict) {
    program[length++] = (struct instruction){test, 0, 1, value};
    emit(RETURN, verdict);
}

// With one verdict for all, since a shorter filter is quicker to install.
void return_if_among(const int *values, size_t count, uint32_t verdict) {
    for (size_t i = 0; i < count; i++)
        program[length++] = (struct instruction){IF_EQUAL, count - 1 - i, i == count - 1, values[i]};
    emit(RETURN, verdict);
}

void return_unless(uint16_t test, uint32_t value, uint32_t verdict) {
    program[length++] = (struct instruction){test, 1, 0, value};
    emit(RETURN, verdict);
}

uint16_t begin_call(int number) {
    emit(IF_EQUAL, number);
    return length;
}

void end_call(uint16_t start, uint32_t otherwise) {
    emit(RETURN, otherwise);
    program[start - 1].skip_if_false = length - start;
}

void leave_call(uint16_t start) {
    program[start - 1].skip_if_false = length - start;
    emit(LOAD, NUMBER_AT);
}

struct filter end_filter(uint32_t otherwise) {
    emit(RETURN, otherwise);
    return (struct filter){length, program};
}

int install_filter(struct filter filter, unsigned flags) {
    return syscall(SYS_seccomp, SET_FILTER, flags, &filter);
}
