#include "agent/cli/commands.h"

int main(int argc, char **argv)
{
    return (int)commands_main((size_t)argc, (const char *const *)argv);
}
