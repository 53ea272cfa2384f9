# shellcheck shell=bash
# Helm, and the credentials that an installation hands out.

HELM_VERSION=3.19.0
CHART=$ROOT/packaging/chart

# helm_find: exports HELM, from PATH or else from conda-forge.
helm_find() {
    local prefix=$CACHE/helm-$HELM_VERSION
    HELM=${HELM:-$(type -P helm || echo "$prefix/bin/helm")}
    export HELM
    [[ ! -x $HELM ]] || return 0
    mkdir -p "$CACHE"
    (
        flock 9
        [[ -x $HELM ]] || conda_install "$prefix" "kubernetes-helm=$HELM_VERSION"
    ) 9>"$prefix.lock" || fail "Cannot get Helm; install it, or micromamba."
}

helm() {
    KUBECONFIG=$LOCALVOL_CLUSTER/admin.kubeconfig KUBECACHEDIR=$LOCALVOL_CLUSTER/kubectl-cache "$HELM" "$@"
}

# chart_install [FLAG...]: installs or upgrades the release $ID in $NAMESPACE. Its objects are named $ID.
chart_install() {
    helm upgrade --install "$ID" "$CHART" -n "$NAMESPACE" --set "fullnameOverride=$ID,controller.replicas=0" "$@" >/dev/null
}

chart_uninstall() { helm uninstall "$ID" -n "$NAMESPACE" --ignore-not-found >/dev/null; }

# bound_token ACCOUNT KIND NAME: a token of an account in $NAMESPACE that is bound to a Pod or a Node.
bound_token() {
    api POST "/api/v1/namespaces/$NAMESPACE/serviceaccounts/$1/token" \
        "spec: {boundObjectRef: {apiVersion: v1, kind: $2, name: $3}}" | jq -er .status.token
}

# pod_token ACCOUNT NODE: what the kubelet would give to a pod on that node.
pod_token() {
    local pod=token-$SRANDOM
    api POST "/api/v1/namespaces/$NAMESPACE/pods" "
metadata: {name: $pod}
spec: {nodeName: $2, serviceAccountName: $1, containers: [{name: main, image: none}]}" >/dev/null && bound_token "$1" Pod "$pod"
}
