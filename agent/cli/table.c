#include "agent/cli/table.h"

#define GAP 2

typedef struct Column {
    size_t width;
    bool has_value;
    bool right_aligned;
} Column;

Table table_with_header(const char *const *titles, size_t count)
{
    Table table = {.columns = count, .has_header = true};
    for (size_t i = 0; i < count; i++)
        table_add(&table, titles[i])->colour = COLOUR_BOLD;
    return table;
}

Cell *table_add(Table *table, const char *text)
{
    Cell *cell = ARRAY_APPEND(table->cells, table->count);
    cell->text = text ? text_printable(text) : NULL;
    return cell;
}

static const char *cell_text(const Cell *cell)
{
    return cell->text ? cell->text : "-";
}

static Column *measure_columns(const Table *table)
{
    Column *columns = xcalloc(table->columns, sizeof *columns);

    for (size_t i = 0; i < table->count; i++) {
        const Cell *cell = &table->cells[i];
        Column *column = &columns[i % table->columns];
        size_t width = terminal_width(cell_text(cell));
        if (width > column->width)
            column->width = width;
        column->has_value |= cell->text && (!table->has_header || i >= table->columns);
        column->right_aligned |= cell->right_aligned;
    }
    return columns;
}

static void render_row(const Table *table, const Cell *cells, const Column *columns, Buffer *out)
{
    size_t owed = table->indent; /* spaces are written only before text, so no line ends in one */

    for (size_t i = 0; i < table->columns; i++) {
        if (!columns[i].has_value)
            continue;
        size_t padding = columns[i].width - terminal_width(cell_text(&cells[i]));
        buffer_printf(out, "%*s", (int)(owed + (columns[i].right_aligned ? padding : 0)), "");
        terminal_paint(out, cells[i].colour, cell_text(&cells[i]));
        owed = GAP + (columns[i].right_aligned ? 0 : padding);
    }
    buffer_printf(out, "\n");
}

void table_render(const Table *table, Buffer *out)
{
    _cleanup_free_ Column *columns = measure_columns(table);
    for (size_t first = 0; first + table->columns <= table->count; first += table->columns)
        render_row(table, &table->cells[first], columns, out);
}

void table_clear(Table *table)
{
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i].text);
    free(table->cells);
    *table = (Table){0};
}
