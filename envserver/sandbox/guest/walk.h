// A walk over a folder that someone hostile may be changing. It follows no link.
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum walk_step { CONTINUE, SKIP_FOLDER, STOP };

// `path` is relative to the folder, and `name` is its last part.
typedef enum walk_step visitor(const char *path, const char *name, const struct stat *, void *);

// Takes over `folder_fd`. False if it was stopped, or a part was unreadable or nested too deep.
bool walk(int folder_fd, visitor *visit, void *context);
