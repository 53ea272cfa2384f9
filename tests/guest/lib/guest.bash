# shellcheck shell=bash
# What a bats file loads: the harness, and a default setup and teardown.

bats_require_minimum_version 1.7.0
# shellcheck source=tests/guest/lib/all.sh
source "${BASH_SOURCE[0]%/*}/all.sh"

# The package is installed but not started. The Node exists, with no kubelet behind it, and so does the StorageClass.
setup() { guest_test_begin && unit_install && node_create "$NODE" && class_create "$CLASS"; }
teardown() { guest_test_end; }
