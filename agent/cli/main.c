#include "agent/cli/commands.h"
#include "agent/cli/init.h"

int main(int argc, char **argv)
{
    init_split_off();
    return (int)commands_main((size_t)argc, (const char *const *)argv);
}
