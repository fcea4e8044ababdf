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

#include "launcher.h"
#include "supervisor.h"

// From <linux/landlock.h>, which a musl toolchain may lack.
enum { CREATE_RULESET = 444, ADD_RULE = 445, RESTRICT_SELF = 446, GET_VERSION = 1, BENEATH = 1 };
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
    SIGNALS_AND_ABSTRACT_SOCKETS = 3, // scopes, from version 6
};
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

static int new_ruleset(uint64_t scopes) {
    const uint64_t handled[] = {known_rights, 0, scopes};
    size_t size = scopes ? sizeof handled : sizeof known_rights;
    return check(syscall(CREATE_RULESET, handled, size, 0), "making a Landlock ruleset", "");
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

static void make_rulesets(void) {
    int version = check(syscall(CREATE_RULESET, NULL, 0, GET_VERSION), "asking for Landlock", "");
    known_rights = FIRST_VERSIONS_RIGHTS | (version >= 2 ? MOVE : 0) | (version >= 3 ? TRUNCATE : 0);
    // Each command gets a domain of its own, so a scope there would keep them from each other.
    guests_ruleset = new_ruleset(version >= 6 ? SIGNALS_AND_ABSTRACT_SOCKETS : 0);
    commands_ruleset = new_ruleset(0);
    EACH_OPTION(option)
        for (size_t i = 0; i < sizeof GRANTS / sizeof *GRANTS; i++)
            if (is(option, GRANTS[i].option))
                grant(option->first, GRANTS[i].rights, GRANTS[i].for_commands);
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
    check(syscall(RESTRICT_SELF, guests_ruleset, 0), "entering Landlock", "");
    refuse_what_landlock_misses();
    check(dup2(commands_ruleset, COMMANDS_RULESET), "passing the ruleset", "");
    check(fcntl(COMMANDS_RULESET, F_SETFD, 0), "passing the ruleset", "");
    run_command();
}

pid_t start_under_landlock(void) {
    pid_t supervisor = check(fork(), "forking", "");
    if (supervisor) return supervisor;
    make_rulesets();
    leave_root();
    fork_under_supervisor(GROUPS(&FILE_CALLS, &PROCESS_CALLS, &SOCKET_CALLS),
                          required_option("--folder")->first);
    become_guest();
}
