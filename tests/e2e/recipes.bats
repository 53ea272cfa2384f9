#!/usr/bin/env bats
# The examples of docs/recipes.md.

load ../lib/e2e

@test "every recipe's configuration is valid with no warning, and the API server accepts its manifests" {
    awk -v work="$WORK" '/^```$/ { file = "" } file { print >file } /^```yaml$/ { file = work "/line-" NR ".yaml" }' "$ROOT/docs/recipes.md"
    configurations=0
    for file in "$WORK"/line-*.yaml; do
        if grep -q ^apiVersion: "$file"; then
            api POST "$CLASSES?dryRun=All&fieldValidation=Strict" "$(<"$file")"
        else
            "$LOCALVOL" check-config "$file" 2>"$WORK/warnings" | jq -e '.storageClassMap | length > 0' || fail "$(<"$WORK/warnings")"
            equal "$(<"$WORK/warnings")" ""
            configurations=$((configurations + 1))
        fi
    done
    equal "$configurations" "$(grep -c ^storageClassMap: "$ROOT/docs/recipes.md")"
}
