/* The operators of a node selector term. */
#pragma once

#include <stdbool.h>

typedef enum Operator {
    OPERATOR_IN,
    OPERATOR_NOT_IN,
    OPERATOR_EXISTS,
    OPERATOR_DOES_NOT_EXIST,
    OPERATOR_GT,
    OPERATOR_LT,
} Operator;

extern const char *const operator_names[6];

/* Reads an operand of Gt or Lt. `text` may be NULL. */
bool operator_read_integer(const char *text, long long *ret);
