/* YAML and JSON as people save them, read into a tree that remembers where each value came from. */
#pragma once

#include <jansson.h>

#include "common/error.h"

#define YAML_MAX_BYTES ((size_t)4 << 20)
#define YAML_MAX_DEPTH 64
#define YAML_MAX_NODES 200000 /* with aliases expanded */

typedef enum YamlKind {
    YAML_KIND_NULL,
    YAML_KIND_SCALAR,
    YAML_KIND_LIST,
    YAML_KIND_MAP,
} YamlKind;

/* Aliases and merge keys are already expanded. */
typedef struct YamlNode {
    YamlKind kind;
    const char *file; /* NULL if it comes from none */
    size_t line;
    char *key;   /* if the parent is a map */
    char *text;  /* of a scalar */
    bool quoted; /* the scalar is certainly a string */
    struct YamlNode *children;
    size_t child_count;
    const char *name; /* for messages: the key, or that of the list around it; may be NULL */
    size_t text_line; /* where a literal block's text begins; 0 for any other node */
    bool merged;      /* came through a merge key, and so yields to the children before it */
} YamlNode;

/* Hidden, or it would take the place of the function that libyaml exports under this name. */
void yaml_free(YamlNode *root) __attribute__((visibility("hidden")));
DEFINE_CLEANUP(YamlNode *, yaml_free)

/* Where some text came from. */
typedef struct YamlOrigin {
    const char *file;
    size_t line;       /* of its beginning */
    bool one_line;     /* its line breaks are not the file's, so all of it counts as that line */
    bool repeats_keys; /* a duplicate key is no error, and both children are kept */
} YamlOrigin;

/* Gives a list of the documents that are not empty. It allows keys that differ only in letter case, as labels
 * may; call yaml_check_keys() on each map where case is ignored. */
int yaml_parse(const YamlOrigin *origin, const char *bytes, size_t length, YamlNode **ret, Error *error);
int yaml_check_keys(const YamlNode *map, Error *error);

/* Turns such a list into its one document, or into a null node if it has none. */
int yaml_unwrap(YamlNode *documents, Error *error);

/* The child with that key in any letter case, or NULL: also if its value is null, or `map` is NULL or no map.
 */
const YamlNode *yaml_get(const YamlNode *map, const char *key);

/* Sets "file:line: key: <message>" and returns -EINVAL. */
int yaml_error(const YamlNode *node, Error *error, const char *format, ...) _printf_(3, 4);

/* "a list", "a map" and so on. */
const char *yaml_kind_name(YamlKind kind);

/* Each leaves *ret alone if `node` is NULL, and fails through yaml_error(). The text is borrowed. */
int yaml_as_text(const YamlNode *node, const char **ret, Error *error);
int yaml_as_bool(const YamlNode *node, bool *ret, Error *error);

/* Gives each scalar the type that Kubernetes would, so 0644 is a number and a bare no is false. */
json_t *yaml_to_json(const YamlNode *node);
