#!/usr/bin/env bats
# The troubleshooting page keeps up with the code.

load ../lib/base.sh

@test "the troubleshooting page explains every reason, and no other" {
    local known documented
    known=$(cat "$ROOT"/{agent/model/reasons,discovery/verdict}.c | tr -d ' \n' | grep -oP '\[[A-Z_]+\]=\{"\K\w+' | sort)
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    documented=$(grep -oP '^\| `\K\w+(?=` \| [^|]+ \| [^|]+ \|$)' "$ROOT/docs/operating/troubleshooting.md" | sort)
    contains "$known" StorageMissing
    contains "$known" HasSignature
    diff <(echo "$known") <(echo "$documented")
}
