#include "agent/daemon/guests.h"

#include <string.h>

#include "agent/kube/json_path.h"

TextList guest_infra_classes(const json_t *storage_class)
{
    TextList names = {0};
    if (!is_managed_by_us(storage_class))
        return names;

    _cleanup_free_ char *text =
        xstrdup(json_text_in(storage_class, "metadata", "annotations", ANNOTATION_INFRA_CLASSES, NULL));
    for (char *rest = text; rest;)
        text_list_add(&names, strsep(&rest, ","));
    return names;
}
