// Linked into the sanitized guest, which starts with no variables to read options from.

// The sanitizer's signal handlers would let `kill -SEGV 1` through, which the real guest ignores.
// A crash fails a test anyway. Leaks are looked for at exit, and a guest is killed before that.
const char *__asan_default_options(void) {
    return "log_path=/var/tmp/sanitizer-report:detect_leaks=0:quarantine_size_mb=1:"
           "handle_segv=0:handle_sigbus=0:handle_sigfpe=0";
}

const char *__ubsan_default_options(void) { return "log_path=/var/tmp/sanitizer-report"; }
