/* The Kubernetes objects that install localvol. */
#pragma once

#include "agent/config/config.h"
#include "agent/config/yaml.h"

#define DEFAULT_NAMESPACE "localvol"
#define DEFAULT_KUBELET_DIR "/var/lib/kubelet"
#define DEFAULT_IMAGE "localvol:" PACKAGE_VERSION

typedef enum Part {
    PART_ACCESS, /* the namespace, accounts and rights */
    PART_POLICY,
    PART_CRD,
    PART_CONFIG,
    PART_AGENT,
    PART_CONTROLLER,
    PART_COUNT,
} Part;

extern const char *const part_names[PART_COUNT];

typedef struct Installation {
    const Config *config;
    const YamlNode *written; /* the top-level keys that `config` was read from */
    const char *namespace;
    const char *image;
    const char *state_dir;
    const char *kubelet_dir;
    bool parts[PART_COUNT];
} Installation;

/* Gives an array of objects, in the order to apply them. */
int installation_render(const Installation *installation, json_t **ret, Error *error);
