#include "ipc.h"

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "settings.h"

// What the kernel keeps for each, roughly.
enum { SEGMENT_BYTES = 1024, MESSAGE_BYTES = 64, SEMAPHORE_BYTES = 64, SET_BYTES = 256 };
enum { TMPFS_MAGIC = 0x01021994 };

uint64_t shm_folder_bytes(void) {
    struct statfs shm;
    if (!settings.owns_ipc || statfs("/dev/shm", &shm) < 0 || shm.f_type != TMPFS_MAGIC) return 0;
    return (shm.f_blocks - shm.f_bfree) * shm.f_bsize;
}

struct ipc_usage measure_ipc(void) {
    struct shm_info segments = {0};
    struct msginfo queues = {0};
    struct seminfo sets = {0};
    if (!settings.owns_ipc) return (struct ipc_usage){0};
    shmctl(0, SHM_INFO, (void *)&segments);
    msgctl(0, MSG_INFO, (void *)&queues);
    semctl(0, 0, SEM_INFO, &sets);
    return (struct ipc_usage){
        .segment_bytes = (segments.shm_rss + segments.shm_swp) * sysconf(_SC_PAGESIZE),
        .other_bytes = (uint64_t)segments.used_ids * SEGMENT_BYTES + queues.msgtql +
                       (uint64_t)queues.msgmap * MESSAGE_BYTES +
                       (uint64_t)sets.semaem * SEMAPHORE_BYTES +
                       (uint64_t)(queues.msgpool + sets.semusz) * SET_BYTES,
    };
}

// Each `_INFO` gives the last slot in use. `_STAT_ANY` gives a slot's id, whatever its mode is.
void remove_ipc(void) {
    enum { ANY_SEGMENT = 15, ANY_QUEUE = 13, ANY_SET = 20, MOST_IDS = 32768 };
    union {
        struct shmid_ds segment;
        struct msqid_ds queue;
        struct semid_ds set;
    } unused;
    if (!settings.owns_ipc) return;
    for (int slot = shmctl(0, SHM_INFO, &unused.segment); slot >= 0; slot--)
        shmctl(shmctl(slot, ANY_SEGMENT, &unused.segment), IPC_RMID, NULL);
    for (int slot = msgctl(0, MSG_INFO, &unused.queue); slot >= 0; slot--)
        msgctl(msgctl(slot, ANY_QUEUE, &unused.queue), IPC_RMID, NULL);
    for (int slot = semctl(0, 0, SEM_INFO, &unused.set); slot >= 0; slot--)
        semctl(semctl(slot, 0, ANY_SET, &unused.set), 0, IPC_RMID);
    // gVisor lists none, but gives out its ids in order.
    for (int id = 0; id < MOST_IDS && measure_ipc().other_bytes; id++) {
        shmctl(id, IPC_RMID, NULL);
        msgctl(id, IPC_RMID, NULL);
        semctl(id, 0, IPC_RMID);
    }
}
