# shellcheck shell=bash
# containerd and a real kubelet in the guest. Pods need hostNetwork, since there is no network plugin.

# BusyBox; it sleeps unless it is given a command.
TOOLBOX_IMAGE=localhost/toolbox:test

# Prints the path of a kubelet of the control plane's version.
kubelet_find() {
    local version prefix
    [[ ! -x $KUBEBUILDER_ASSETS/kubelet ]] || { echo "$KUBEBUILDER_ASSETS/kubelet" && return; }
    version=$(object_get /version '.gitVersion | scan("[0-9]+[.][0-9]+[.][0-9]+")') || return
    prefix=$CACHE/kubelet-$version
    [[ -x $prefix/bin/kubelet ]] || conda_install "$prefix" "kubernetes-node=$version" ||
        kubernetes_download "$prefix/bin" "$version" amd64 kubelet || return
    echo "$prefix/bin/kubelet"
}

# guest_kubeconfig USER-AS-YAML: prints a kubeconfig that works in the guest.
guest_kubeconfig() {
    cat <<YAML
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: localvol}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority-data: $(base64 -w 0 "$LOCALVOL_CLUSTER/ca.crt")}}]
users: [{name: test, user: $1}]
YAML
}

kubelet_kubeconfig() {
    local key certificate
    key=$(openssl ecparam -name prime256v1 -genkey -noout) &&
        certificate=$(openssl req -new -key <(echo "$key") -subj "/O=system:nodes/CN=system:node:$NODE" |
            openssl x509 -req -days 30 -set_serial "$SRANDOM" -CA "$LOCALVOL_CLUSTER/ca.crt" \
                -CAkey "$LOCALVOL_CLUSTER/ca.key" 2>/dev/null) || return
    guest_kubeconfig "{client-certificate-data: $(base64 -w 0 <<<"$certificate"), client-key-data: $(base64 -w 0 <<<"$key")}"
}

# Joins the guest to the cluster as $NODE, which is also its hostname label, and waits until it is Ready.
guest_kubelet_start() {
    local program
    if ! guest test -x /usr/local/bin/kubelet; then
        program=$(kubelet_find) || return
        guest_sh "systemctl start containerd; import-toolbox >/dev/null; install $(guest_share "$program") /usr/local/bin" || return
    fi
    echo "$NODES/$NODE" >>"$WORK/objects"
    kubelet_kubeconfig | guest_sh "cat >/etc/kubernetes/kubelet.conf; echo NODE=$NODE >/etc/default/kubelet
        systemctl restart --no-block kubelet" || return
    wait_object "$NODES/$NODE" 'any(.status.conditions[]?; .type == "Ready" and .status == "True")'
}

# Also ends every pod, and unmounts its volumes. Imported images stay.
guest_kubelet_stop() { guest reset-kubelet; }

# guest_image_import ARCHIVE: an OCI or Docker archive, under the name that it holds.
guest_image_import() {
    guest_sh "systemctl start containerd; ctr --namespace k8s.io images import $(guest_share "$1") >/dev/null"
}

# guest_pod_run NAME SCRIPT [CLAIM MODE]: starts a pod that runs the script in BusyBox's shell, and does not wait.
# A Filesystem claim is at /data, a Block claim at /dev/data.
guest_pod_run() {
    local use='' volumes=''
    if (($# > 2)); then
        volumes="{name: data, persistentVolumeClaim: {claimName: $3}}"
        use='volumeMounts: [{name: data, mountPath: /data}]'
        [[ $4 != Block ]] || use='volumeDevices: [{name: data, devicePath: /dev/data}]'
    fi
    wait_for api GET "/api/v1/namespaces/$NAMESPACE/serviceaccounts/default" >/dev/null || return
    api POST "/api/v1/namespaces/$NAMESPACE/pods" "
metadata: {name: $1}
spec:
  hostNetwork: true
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  nodeSelector: {kubernetes.io/hostname: $NODE}
  containers: [{name: main, image: '$TOOLBOX_IMAGE', imagePullPolicy: Never, command: [sh, -ec, $(jq -n --arg s "$2" '$s')], $use}]
  volumes: [$volumes]" >/dev/null
}

# guest_pod_log NAME: the output of a pod of $NAMESPACE. The API server cannot reach the kubelet, so `kubectl logs` fails.
guest_pod_log() { guest_sh "cut -d ' ' -f 4- /var/log/pods/${NAMESPACE}_$1_*/*/*.log"; }

# guest_pod_wait NAME [PHASE]: by default until it has succeeded. Gives up at once on a pod that ends otherwise.
guest_pod_wait() {
    local want=${2:-Succeeded} phase
    phase=$(wait_json ".status.phase | select(IN(\"$want\", \"Succeeded\", \"Failed\"))" \
        api GET "/api/v1/namespaces/$NAMESPACE/pods/$1") || return
    [[ $phase == "$want" ]] || fail "pod $1 has $phase: $(guest_pod_log "$1")"
}
