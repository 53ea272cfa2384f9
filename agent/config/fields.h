/* The types of value that a row of a schema can have, each with the type of its member. */
#pragma once

#include "agent/config/schema.h"

extern const FieldType field_bool;        /* bool */
extern const FieldType field_mark;        /* bool, printed only if true */
extern const FieldType field_choice;      /* an enum that indexes `names` */
extern const FieldType field_choice_text; /* char *, spelt as in `names` */
extern const FieldType field_count;       /* unsigned or size_t, from `min` to `max` */
extern const FieldType field_size;        /* uint64_t bytes */
extern const FieldType field_rate;        /* uint64_t bytes a second */
extern const FieldType field_duration;    /* uint64_t microseconds */
extern const FieldType field_text;        /* char * */
extern const FieldType field_path;        /* char *, without needless slashes */
extern const FieldType field_list;        /* TextList; a single value is a list of one */
extern const FieldType field_path_list;   /* TextList */
extern const FieldType field_labels;      /* Labels */
extern const FieldType field_object;      /* a pointer to the struct of `schema`, NULL if not given */
extern const FieldType field_ignored;     /* no member */

/* Parts for a type of one's own. */

/* The text without the blanks around it, for the caller to free. `check` may be NULL. */
int field_read_text(const Reader *reader, TextCheck *check, const YamlNode *node, char **ret);

/* The index in `names`, or a negative errno. */
int field_read_choice(const Reader *reader, const Field *field, const YamlNode *node);

int field_read_count(const Reader *reader, const YamlNode *node, uint64_t min, uint64_t max, uint64_t *ret);

/* The items of a list; any other node is its own only item. */
const YamlNode *field_items(const YamlNode *node, size_t *ret_count);

json_t *field_write_list(const Field *field, const void *slot);
void field_clear_list(const Field *field, void *slot);

/* A copy without the blanks around it. */
char *field_trim(const char *text);
