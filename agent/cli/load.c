#include "agent/cli/load.h"

#include "agent/cli/terminal.h"
#include "agent/manifests/trial.h"

Config *load_config(const char *path, Source *source)
{
    Error error;
    Config *config = NULL;
    if (config_load_with_source(path, source, &config, &error) < 0) {
        fail_usage("%s", error.message);
        return NULL;
    }
    print_warnings(config);
    return config;
}

void print_warnings(const Config *config)
{
    for (size_t i = 0; i < config->warnings.count; i++)
        complain("warning: %s", config->warnings.items[i]);
}
