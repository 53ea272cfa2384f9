# shellcheck shell=bash
# The guest's harness, on top of the common one. tests/guest/README.md describes it.

# shellcheck source=tests/lib/all.sh
source "${BASH_SOURCE[0]%/*}/../../lib/all.sh"

# Everything is slower under emulation.
WAIT=${WAIT:-180}

for part in qemu kubelet unit session; do
    # shellcheck source=/dev/null
    source "$ROOT/tests/guest/lib/$part.sh"
done
unset part
