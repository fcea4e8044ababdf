// What processes hold open that neither their resident size nor a walk of the disk shows.
#pragma once

#include "tree.h"

struct file {
    uint64_t inode, bytes;
    struct process *holder;
};

struct files {
    struct file *rows; // sorted, with each inode once
    size_t count;
};

struct holdings {
    struct files deleted, memfds, pipes, sockets;
    uint64_t descriptors;
};

// It points into the table.
struct holdings find_holdings(struct table table);
void free_holdings(struct holdings *holdings);
struct file *find_file(struct files files, uint64_t inode);
uint64_t total_bytes(struct files files);
