/* How the controller marks the StorageClasses that it keeps. These names never change. */
#pragma once

#include "agent/daemon/kinds.h"

#define CLASS_COLLECTION "/apis/storage.k8s.io/v1/storageclasses"
#define ANNOTATION_DEFAULT_CLASS "storageclass.kubernetes.io/is-default-class"
#define ANNOTATION_BETA_DEFAULT_CLASS "storageclass.beta.kubernetes.io/is-default-class"
#define ANNOTATION_INFRA_CLASSES "localvol.io/infra-classes" /* with commas between them */
#define ANNOTATION_CLASS_MAPPING "localvol.io/class-mapping" /* on the CSIDriver: the report, as JSON */

/* The infra classes behind a StorageClass; none unless the controller keeps it. */
TextList guest_infra_classes(const json_t *storage_class);
