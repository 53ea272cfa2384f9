/* libFuzzer's way in. tests/fuzz/run names the target and its directory in the environment. */
#include "tests/fuzz/targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const FuzzTarget *target = fuzz_targets;
    while (target->name && !text_equal(target->name, getenv("FUZZ_TARGET")))
        target++;
    if (!target->name)
        abort();

    _cleanup_(buffer_clear) Buffer input = {0};
    buffer_append(&input, bytes, length);
    target->run(&input, getenv("FUZZ_DIRECTORY"));
    return 0;
}
