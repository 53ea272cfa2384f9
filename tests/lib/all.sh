# shellcheck shell=bash
# The whole harness, for scripts. docs/internals/testing.md describes it.

for part in base process packages programs build results cluster objects disks agent controller work image helm docs; do
    # shellcheck source=/dev/null
    source "${BASH_SOURCE[0]%/*}/$part.sh"
done
unset part
