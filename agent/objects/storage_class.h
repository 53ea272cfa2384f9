/* StorageClasses, and how the controller marks those that it keeps. These names never change. */
#pragma once

#include "agent/objects/object.h"

#define CLASS_COLLECTION "/apis/storage.k8s.io/v1/storageclasses"
#define ANNOTATION_DEFAULT_CLASS "storageclass.kubernetes.io/is-default-class"
#define ANNOTATION_BETA_DEFAULT_CLASS "storageclass.beta.kubernetes.io/is-default-class"
#define ANNOTATION_INFRA_CLASSES "localvol.io/infra-classes" /* with commas between them */
#define ANNOTATION_CLASS_MAPPING "localvol.io/class-mapping" /* on the CSIDriver: the report, as JSON */

void storage_class_read(ObjectMeta *meta, json_t *object);
void storage_class_clear(ObjectMeta *meta);

json_t *storage_class_render(const GuestClass *guest, bool is_default);
