#include "agent/config/config.h"

static Label *find_label(const Labels *labels, const char *key)
{
    for (size_t i = 0; i < labels->count; i++)
        if (text_equal(labels->items[i].key, key))
            return &labels->items[i];
    return NULL;
}

const char *labels_get(const Labels *labels, const char *key)
{
    const Label *label = find_label(labels, key);
    return label ? label->value : NULL;
}

void labels_set(Labels *labels, const char *key, const char *value)
{
    Label *label = find_label(labels, key);
    if (!label) {
        label = ARRAY_APPEND(labels->items, labels->count);
        label->key = xstrdup(key);
    }
    text_set(&label->value, value);
}

/* Not through labels_set(), whose search would take a minute for as many labels as a Node can have. */
Labels labels_from_json(json_t *object)
{
    Labels labels = {0};
    const char *key;
    const json_t *value;
    json_object_foreach(object, key, value)
        if (json_is_string(value))
            *ARRAY_APPEND(labels.items, labels.count) =
                (Label){xstrdup(key), xstrdup(json_string_value(value))};
    return labels;
}

void labels_clear(Labels *labels)
{
    for (size_t i = 0; i < labels->count; i++) {
        free(labels->items[i].key);
        free(labels->items[i].value);
    }
    free(labels->items);
    *labels = (Labels){0};
}
