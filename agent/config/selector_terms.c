/* A class's `selector`: node selector terms, checked as the API server would check them in a PV. */
#include "agent/config/names.h"
#include "agent/config/operators.h"
#include "agent/config/sections.h"

typedef struct Requirement {
    char *key;
    Operator relation;
    TextList values;
} Requirement;

typedef struct Term {
    json_t *expressions;
} Term;

static int finish_expression(const Reader *reader, const YamlNode *map, void *object)
{
    const Requirement *requirement = object;
    const TextList *values = &requirement->values;
    const char *name = operator_names[requirement->relation];
    if (requirement->relation <= OPERATOR_NOT_IN)
        return values->count > 0 ? 0 : yaml_error(map, reader->error, "%s needs values", name);
    if (requirement->relation <= OPERATOR_DOES_NOT_EXIST)
        return values->count == 0 ? 0 : yaml_error(map, reader->error, "%s takes no values", name);

    long long bound;
    if (values->count != 1 || !operator_read_integer(values->items[0], &bound))
        return yaml_error(map, reader->error, "%s needs one whole number in values", name);
    return 0;
}

#define AT(member) FIELD_AT(Requirement, member)

static const Field expression_fields[] = {
    {"key", &field_text, AT(key), .required = true, .check = check_label_key},
    {"operator", &field_choice, AT(relation), .required = true, FIELD_NAMES(operator_names)},
    {"values", &field_list, AT(values), .check = check_label_value},
};

static const Schema expression_schema = {SCHEMA_OF(Requirement, expression_fields),
                                         .place = "in matchExpressions", .finish = finish_expression};

/* Keeps each item as it would be printed, which is the API's spelling. */
static int read_array(const Reader *reader, const Schema *schema, const YamlNode *node, json_t **array)
{
    size_t count;
    const YamlNode *items = field_items(node, &count);
    *array = count > 0 ? must(json_array()) : NULL;
    int r = 0;
    for (size_t i = 0; r >= 0 && i < count; i++) {
        _cleanup_free_ void *object = xcalloc(1, schema->size);
        r = schema_read(reader, schema, &items[i], object);
        if (r >= 0)
            json_array_append_new(*array, schema_write(schema, object));
        schema_clear(schema, object);
    }
    return r;
}

static int read_requirements(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    return read_array(reader, field->schema, node, slot);
}

static json_t *write_array(const Field *field, const void *slot)
{
    return json_deep_copy(*(json_t *const *)slot);
}

static void clear_array(const Field *field, void *slot)
{
    json_decref(take_ptr((json_t **)slot));
}

static const FieldType field_requirements = {read_requirements, write_array, clear_array};

/* The scheduler and the kubelet try a PV's affinity on a Node that has labels and no name. */
static int refuse_node_fields(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    if (node->kind == YAML_KIND_LIST && node->child_count == 0)
        return 0;
    return yaml_error(node, reader->error,
                      "Kubernetes ignores this in a PV, so pods could use the volume on other nodes too; "
                      "use matchExpressions with the key kubernetes.io/hostname");
}

static const FieldType field_node_fields = {refuse_node_fields, NULL, NULL};

static const Field term_fields[] = {
    {"matchExpressions", &field_requirements, FIELD_AT(Term, expressions), .schema = &expression_schema},
    {"matchFields", &field_node_fields, .offset = 0},
};

static int finish_term(const Reader *reader, const YamlNode *map, void *object)
{
    const Term *term = object;
    if (!term->expressions)
        return yaml_error(map, reader->error, "a term needs matchExpressions");
    return 0;
}

const Schema selector_term_schema = {SCHEMA_OF(Term, term_fields), .place = "in a selector term",
                                     .finish = finish_term};

static int read_terms(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    if (node->kind == YAML_KIND_MAP && node->child_count == 0)
        return 0;
    return read_array(reader, field->schema, node, slot);
}

const FieldType field_selector_terms = {read_terms, write_array, clear_array};
