/* The lists of kube_list(), in a form that a watch can cancel. */
#pragma once

#include "agent/kube/watch.h"
#include "common/text.h"

typedef struct KubeList KubeList;

/* The path with its selectors, ready for kube_query_add(). */
char *kube_query_path(const KubeQuery *query);

/* Does nothing if `value` is NULL. */
void kube_query_add(Buffer *path, const char *name, const char *value);

/* The list is gone by the time that `done` runs. On success the reply's body has the list's metadata. */
KubeList *kube_list_start(KubeClient *client, const char *path, KubeItemCallback *item, KubeCallback *done,
                          void *userdata);

/* Without calling back. Accepts NULL. */
void kube_list_cancel(KubeList *list);
