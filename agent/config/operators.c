#include "agent/config/operators.h"

#include <errno.h>
#include <stdlib.h>

const char *const operator_names[6] = {
    [OPERATOR_IN] = "In",         [OPERATOR_NOT_IN] = "NotIn",
    [OPERATOR_EXISTS] = "Exists", [OPERATOR_DOES_NOT_EXIST] = "DoesNotExist",
    [OPERATOR_GT] = "Gt",         [OPERATOR_LT] = "Lt",
};

bool operator_read_integer(const char *text, long long *ret)
{
    if (!text)
        return false;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end)
        return false;
    *ret = value;
    return true;
}
