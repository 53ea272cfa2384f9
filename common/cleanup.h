/* Scope-bound cleanup and explicit hand-over of ownership. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _cleanup_free_ _cleanup_(free_indirect)
#define _cleanup_close_ _cleanup_(close_fd)
#define _printf_(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Defines functionp(), which _cleanup_ can call on a pointer variable. */
#define DEFINE_CLEANUP(type, function) \
    __attribute__((unused)) static inline void function##p(__typeof__(type) *pointer) \
    { \
        if (*pointer) \
            function(*pointer); \
    }

#define take_ptr(address) \
    ({ \
        __typeof__(*(address)) taken_ = *(address); \
        *(address) = NULL; \
        taken_; \
    })

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}
