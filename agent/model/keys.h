/* The labels and annotations on PVs and claims. Users select on these, so they never change. */
#pragma once

#define LABEL_CHECK_AFFINITY "localvol.io/check-affinity"
#define LABEL_MEDIA "localvol.io/media"
#define LABEL_MODEL "localvol.io/model"
#define LABEL_NODE "localvol.io/node"

#define ANNOTATION_BENEATH "localvol.io/beneath"     /* what its storage is part of, with spaces */
#define ANNOTATION_CLAIM_UID "localvol.io/claim-uid" /* of the last claim that the agent has on record */
#define ANNOTATION_CLEANUP "localvol.io/cleanup" /* the controller's: the UID of the claim being removed */
#define ANNOTATION_CLASS_SETTINGS "localvol.io/class-settings"
#define ANNOTATION_COMPANIONS "localvol.io/companions" /* the controller's: UIDs of claims, with commas */
#define ANNOTATION_DELETING "localvol.io/deleting"     /* on a VolumeSnapshotContent: its own UID */
#define ANNOTATION_ENCRYPTION "localvol.io/encryption"
#define ANNOTATION_HOLD "localvol.io/hold"
#define ANNOTATION_INFRA_CLASS "localvol.io/infra-class" /* if it is not named as the StorageClass */
#define ANNOTATION_IDENTITY "localvol.io/identity"
#define ANNOTATION_NODE_NAME "localvol.io/node-name" /* in full, for the admission policy */
#define ANNOTATION_NODE_UID "localvol.io/node-uid"   /* of a dynamic PV, whose provisioner has no such part */
#define ANNOTATION_OFFER "localvol.io/offer"
#define ANNOTATION_REPLACED "localvol.io/replaced-by"
#define ANNOTATION_SHARED_WITH "localvol.io/shared-with" /* the controller's: names, with commas */
#define ANNOTATION_SLOT "localvol.io/slot"
#define ANNOTATION_STORAGE_PATH "localvol.io/storage-path" /* of an encrypted PV: leads below the mapping */
#define ANNOTATION_ROOT "localvol.io/root"
#define ANNOTATION_BOUND_BY_CONTROLLER "pv.kubernetes.io/bound-by-controller"
#define ANNOTATION_PROVISIONER "pv.kubernetes.io/provisioned-by"
#define ANNOTATION_SELECTED_NODE "volume.kubernetes.io/selected-node"
#define ANNOTATION_ALPHA_AFFINITY "volume.alpha.kubernetes.io/node-affinity"

#define PARAMETER_INFRA_CLASS "infraStorageClassName"
#define PARAMETER_FS_TYPE "csi.storage.k8s.io/fstype"

#define POD_CLAIMS_LIMIT 64   /* that are served together; the work grows faster than their number */
#define SHARED_WITH_LIMIT 100 /* names in ANNOTATION_SHARED_WITH; the controller's policy says so too */

#define DYNAMIC_PROVISIONER "localvol.io"
#define PROVISIONER_PREFIX "local-volume-provisioner-"
