#!/usr/bin/env bats
# The examples of docs/getting-started/recipes.md.

load ../lib/e2e

# Each YAML example becomes $WORK/line-N.yaml.
recipes_extract() {
    awk -v work="$WORK" '/^```$/ { file = "" } file { print >file } /^```yaml$/ { file = work "/line-" NR ".yaml" }' "$ROOT/docs/getting-started/recipes.md"
}

@test "every recipe's configuration is valid with no warning, and the API server accepts its manifests" {
    recipes_extract
    configurations=0
    for file in "$WORK"/line-*.yaml; do
        if grep -q '^kind: NodePool' "$file"; then
            continue
        elif grep -q ^apiVersion: "$file"; then
            api POST "$CLASSES?dryRun=All&fieldValidation=Strict" "$(<"$file")"
        else
            "$LOCALVOL" check-config "$file" 2>"$WORK/warnings" | jq -e '.storageClassMap | length > 0' || fail "$(<"$WORK/warnings")"
            equal "$(<"$WORK/warnings")" ""
            configurations=$((configurations + 1))
        fi
    done
    equal "$configurations" "$(grep -c ^storageClassMap: "$ROOT/docs/getting-started/recipes.md")"
}

@test "no recipe deletes claims, or lets an autoscaler remove a node" {
    recipes_extract
    not grep deleteClaims "$WORK"/line-*.yaml

    kubectl annotate --local -o json -f "$(grep -l '^kind: NodePool' "$WORK"/line-*.yaml)" read=yes >"$WORK/pool.json"
    pool() { equal "$(jq -cr "$1" "$WORK/pool.json")" "$2"; }
    pool .spec.disruption.consolidateAfter Never
    pool .spec.disruption.budgets '[{"nodes":"0"}]'
    pool '.spec.template.metadata.annotations["karpenter.sh/do-not-disrupt"]' true
    pool .spec.template.spec.expireAfter Never
    pool .spec.template.spec.terminationGracePeriod null
    pool '.spec.template.spec.requirements[] | select(.key == "karpenter.sh/capacity-type") | [.operator, .values[]]' '["In","on-demand"]'
    pool '.spec.template.spec.startupTaints[].key' "$(sed -n 's/^provisionerNotReadyNodeTaintKey: //p' "$WORK"/line-*.yaml)"

    eval "$(grep -A2 -xF '<!-- file: keep-node -->' "$ROOT/docs/getting-started/recipes.md" | tail -n1)"
    equal "$(node_get '.metadata.annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"]')" true
}
