/* YAML and JSON as people save them, read into a tree that remembers where each value came from. */
#pragma once

#include <jansson.h>

#include "common/error.h"

typedef enum YamlKind {
    YAML_KIND_NULL,
    YAML_KIND_SCALAR,
    YAML_KIND_LIST,
    YAML_KIND_MAP,
} YamlKind;

/* Aliases and merge keys are already expanded. */
typedef struct YamlNode {
    YamlKind kind;
    const char *file;
    size_t line;
    char *key;   /* if the parent is a map */
    char *text;  /* of a scalar */
    bool quoted; /* the scalar is certainly a string */
    struct YamlNode *children;
    size_t child_count;
} YamlNode;

/* Reads a file that holds one document. An empty file gives a null node. */
int yaml_load_file(const char *path, YamlNode **ret, Error *error);
void yaml_free(YamlNode *root);
DEFINE_CLEANUP(YamlNode *, yaml_free)

/* The child with that key in any letter case, or NULL: also if its value is null, or `map` is NULL or no map.
 */
const YamlNode *yaml_get(const YamlNode *map, const char *key);

/* Sets "file:line: key: <message>" and returns -EINVAL. */
int yaml_error(const YamlNode *node, Error *error, const char *format, ...) _printf_(3, 4);

/* Each leaves *ret alone if `node` is NULL, and fails through yaml_error(). The text is borrowed. */
int yaml_as_text(const YamlNode *node, const char **ret, Error *error);
int yaml_as_bool(const YamlNode *node, bool *ret, Error *error);

json_t *yaml_to_json(const YamlNode *node);
