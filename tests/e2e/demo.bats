#!/usr/bin/env bats
# ./demo, from the point where it has a program, a control plane and a sandbox.

bats_require_minimum_version 1.5.0
load ../lib/e2e

setup() { work_begin; }

@test "the demo tells its story to the end, and leaves nothing behind" {
    run -0 "$ROOT/demo" --narrate
    contains "$output" "The pod goes to node-1."
    contains "$output" "The data is gone"
    contains "$output" HasSignature
    object_absent "$NODES/node-1"
    [[ ! -e $LOCALVOL_SANDBOX/demo ]]
}
