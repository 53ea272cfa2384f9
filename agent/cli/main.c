#include "agent/cli/commands.h"
#include "agent/cli/init.h"
#include "cleaner/guard.h"

int main(int argc, char **argv)
{
    guard_run_if_asked(argv);
    init_split_off((size_t)argc, (const char *const *)argv);
    return (int)commands_main((size_t)argc, (const char *const *)argv);
}
