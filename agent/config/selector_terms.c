/* A class's `selector`: node selector terms, checked as the API server would check them in a PV. */
#include "agent/config/names.h"
#include "agent/config/operators.h"
#include "agent/config/sections.h"

static const char *const node_field_names[] = {"metadata.name"};

typedef struct Requirement {
    char *key;
    Operator relation;
    TextList values;
} Requirement;

typedef struct Term {
    json_t *expressions;
    json_t *fields;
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

static int finish_node_field(const Reader *reader, const YamlNode *map, void *object)
{
    const Requirement *requirement = object;
    return requirement->values.count == 1 ? 0
                                          : yaml_error(map, reader->error, "values must hold one node name");
}

#define AT(member) FIELD_AT(Requirement, member)

static const Field expression_fields[] = {
    {"key", &field_text, AT(key), .required = true, .check = check_label_key},
    {"operator", &field_choice, AT(relation), .required = true, FIELD_NAMES(operator_names)},
    {"values", &field_list, AT(values), .check = check_label_value},
};

static const Field node_field_fields[] = {
    {"key", &field_choice_text, AT(key), .required = true, FIELD_NAMES(node_field_names)},
    {"operator", &field_choice, AT(relation), .required = true, .names = operator_names,
     .name_count = OPERATOR_NOT_IN + 1},
    {"values", &field_list, AT(values), .check = check_object_name},
};

static const Schema expression_schema = {SCHEMA_OF(Requirement, expression_fields),
                                         .place = "in matchExpressions", .finish = finish_expression};
static const Schema node_field_schema = {SCHEMA_OF(Requirement, node_field_fields), .place = "in matchFields",
                                         .finish = finish_node_field};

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

static const Field term_fields[] = {
    {"matchExpressions", &field_requirements, FIELD_AT(Term, expressions), .schema = &expression_schema},
    {"matchFields", &field_requirements, FIELD_AT(Term, fields), .schema = &node_field_schema},
};

static int finish_term(const Reader *reader, const YamlNode *map, void *object)
{
    const Term *term = object;
    if (!term->expressions && !term->fields)
        return yaml_error(map, reader->error, "a term needs matchExpressions or matchFields");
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
