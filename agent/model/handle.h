/* How `csi` PVs and VolumeSnapshotContents name a thin volume or a snapshot: NODE:ID, where NODE is the value
 * of the node's label. Users keep handles, so none of this ever changes. */
#pragma once

/* The agent keeps a link here to each thin volume that a pod may use. The CSI node service goes by those. */
#define THIN_LINK_DIRECTORY "/dev/localvol/csi"

char *handle_make(const char *node_label, const char *id);

/* These give NULL unless it is a handle. The id is a UUID within it. */
const char *handle_id(const char *handle);
char *handle_node(const char *handle);

/* The link of the volume with that id. For an encrypted one it leads to the mapping, and a second link below
 * that.
 */
char *thin_link_path(const char *id);
char *thin_below_link_path(const char *id);

/* The id in either, or NULL for any other path. */
const char *thin_link_id(const char *path);
