// A walk over a folder that someone hostile may be changing. It follows no link.
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum walk_step { CONTINUE, SKIP_FOLDER, STOP };

// `name` lies in the open folder `parent`. By a longer path, it could be behind a link by now.
typedef enum walk_step visitor(int parent, const char *name, const struct stat *, void *);

// Takes over `folder_fd`. False if it was stopped, or a part was unreadable or nested too deep.
bool walk(int folder_fd, visitor *visit, void *context);
