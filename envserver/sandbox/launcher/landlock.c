// Confines the guest where there are no namespaces. The launcher's child is the supervisor, which
// stays outside, and the guest is the supervisor's child.
//
//   --folder FOLDER      the only one that can be changed
//   --read PATH          can be read and run
//   --list FOLDER        the names below it can be read
//   --device FILE        can be read and written
//   --guest-read PATH, --guest-device PATH     the same, but not for commands
//   --user ID            the sandbox's user and group; required of root

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../guest/bpf.h"
#include "launcher.h"
#include "supervisor.h"

// From <linux/landlock.h>, which a musl toolchain may lack.
enum { CREATE_RULESET = 444, ADD_RULE = 445, RESTRICT_SELF = 446, BENEATH = 1 };
enum {
    EXECUTE = 1 << 0,
    WRITE_FILE = 1 << 1,
    READ_FILE = 1 << 2,
    READ_FOLDER = 1 << 3,
    MAKE_DEVICES = 1 << 6 | 1 << 11,
    FIRST_VERSIONS_RIGHTS = (1 << 13) - 1,
    MOVE = 1 << 13,     // from version 2
    TRUNCATE = 1 << 14, // from version 3
    RIGHTS_OF_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE,
};
enum { ABSTRACT_SOCKETS = 1, SIGNALS = 2 }; // scopes, from version 6
// The guest is told this number.
enum { COMMANDS_RULESET = 3 };

static const struct {
    const char *option;
    uint64_t rights;
    bool for_commands;
} GRANTS[] = {
    {"--folder", ~(uint64_t)MAKE_DEVICES, true},
    {"--read", EXECUTE | READ_FILE | READ_FOLDER, true},
    {"--list", READ_FOLDER, true},
    {"--device", READ_FILE | WRITE_FILE | TRUNCATE, true},
    {"--guest-read", EXECUTE | READ_FILE | READ_FOLDER, false},
    {"--guest-device", READ_FILE | WRITE_FILE, false},
};

static uint64_t known_rights;
static int guests_ruleset, commands_ruleset;

static int new_ruleset(uint64_t rights, uint64_t scopes) {
    const uint64_t handled[] = {rights, 0, scopes};
    return syscall(CREATE_RULESET, handled, scopes ? sizeof handled : sizeof rights, 0);
}

// The version that a kernel reports can promise more than it takes, as on RHEL 9. The filter and
// the supervisor guard whatever is left out here, with any version.
static int strictest_ruleset(void) {
    const uint64_t later_rights[] = {MOVE | TRUNCATE, MOVE, 0};
    const uint64_t scopes[] = {ABSTRACT_SOCKETS | SIGNALS, ABSTRACT_SOCKETS, 0};
    for (size_t i = 0; i < COUNT(later_rights); i++)
        for (size_t j = 0; j < COUNT(scopes); j++) {
            known_rights = FIRST_VERSIONS_RIGHTS | later_rights[i];
            int ruleset = new_ruleset(known_rights, scopes[j]);
            if (ruleset >= 0 || (errno != EINVAL && errno != E2BIG)) return ruleset;
        }
    return -1;
}

static void grant(const char *path, uint64_t rights, bool for_commands) {
    struct stat status;
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) return;
    check(fstat(check(fd, "opening", path), &status), "opening", path);
    struct {
        uint64_t rights;
        int32_t fd;
    } __attribute__((packed)) rule = {rights & known_rights, fd};
    if (!S_ISDIR(status.st_mode)) rule.rights &= RIGHTS_OF_FILES;
    check(syscall(ADD_RULE, guests_ruleset, BENEATH, &rule, 0), "allowing", path);
    if (for_commands) check(syscall(ADD_RULE, commands_ruleset, BENEATH, &rule, 0), "allowing", path);
    close(fd);
}

bool make_landlock_rulesets(void) {
    guests_ruleset = strictest_ruleset();
    if (guests_ruleset < 0 && (errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM))
        return false;
    check(guests_ruleset, "making a Landlock ruleset", "");
    // Each command gets a domain of its own, so a scope there would keep them from each other.
    commands_ruleset = check(new_ruleset(known_rights, 0), "making a Landlock ruleset", "");
    EACH_OPTION(option)
        for (size_t i = 0; i < COUNT(GRANTS); i++)
            if (is(option, GRANTS[i].option))
                grant(option->first, GRANTS[i].rights, GRANTS[i].for_commands);
    return true;
}

void enter_landlock(void) {
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "refusing new privileges", "");
    check(syscall(RESTRICT_SELF, guests_ruleset, 0), "entering Landlock", "");
}

void pass_commands_ruleset(void) {
    check(dup2(commands_ruleset, COMMANDS_RULESET), "passing the ruleset", "");
    check(fcntl(COMMANDS_RULESET, F_SETFD, 0), "passing the ruleset", "");
}

static void leave_root(void) {
    if (geteuid() != 0) return;
    uid_t id = number_of("--user", 0);
    errno = EPERM;
    check(id ? 0 : -1, "running a sandbox as the host's root", "");
    check(setgroups(0, NULL), "dropping groups", "");
    check(setresgid(id, id, id), "changing group", "");
    check(setresuid(id, id, id), "changing user", "");
}

static _Noreturn void become_guest(void) {
    check(setsid(), "starting a session", "");
    join_cgroups();
    // An ordinary user may have been given some, as in a container that binds low ports.
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    enter_landlock();
    refuse_what_landlock_misses();
    pass_commands_ruleset();
    run_command();
}

pid_t start_under_landlock(void) {
    pid_t supervisor = check(fork(), "forking", "");
    if (supervisor) return supervisor;
    check(make_landlock_rulesets() ? 0 : -1, "making a Landlock ruleset", "");
    leave_root();
    fork_under_supervisor(GROUPS(&FILE_CALLS, &PROCESS_CALLS, &SOCKET_CALLS, &CLOSED_PROC_CALLS),
                          required_option("--folder")->first);
    become_guest();
}
