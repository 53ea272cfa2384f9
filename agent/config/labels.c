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

void labels_clear(Labels *labels)
{
    for (size_t i = 0; i < labels->count; i++) {
        free(labels->items[i].key);
        free(labels->items[i].value);
    }
    free(labels->items);
    *labels = (Labels){0};
}
