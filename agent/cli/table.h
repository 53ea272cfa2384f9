/* Columns aligned by display width. */
#pragma once

#include "agent/cli/terminal.h"

typedef struct Cell {
    char *text; /* NULL if there is no value */
    Colour colour;
    bool right_aligned;
} Cell;

typedef struct Table {
    size_t columns;
    size_t indent;
    bool has_header;
    Cell *cells;
    size_t count;
} Table;

/* Starts a table with a header. A column that gets no value at all is left out. */
Table table_with_header(const char *const *titles, size_t count);
#define TABLE_OF(...) \
    table_with_header((const char *[]){__VA_ARGS__}, ARRAY_SIZE(((const char *[]){__VA_ARGS__})))

/* Cells fill rows from left to right. The result is valid until the next addition. */
Cell *table_add(Table *table, const char *text);

void table_render(const Table *table, Buffer *out);
void table_clear(Table *table);
