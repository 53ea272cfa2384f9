/* YAML output, through libyaml's emitter. */
#pragma once

#include "agent/config/yaml.h"
#include "common/text.h"

/* Appends one YAML document, with no marker around it, that Kubernetes and yaml_parse() read back as `value`.
 */
void yaml_print(const json_t *value, Buffer *out);

/* The same for a tree that was parsed. Each scalar keeps its text, and whether it was quoted. */
void yaml_print_tree(const YamlNode *tree, Buffer *out);
