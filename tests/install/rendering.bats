load ../lib/e2e

FULL=$ROOT/tests/fixtures/config/full.yaml
PLAIN=$ROOT/packaging/manifests

setup() { work_begin && namespace_create; }

# Turns the YAML on standard input into a list in JSON, without a word to any server.
to_json() { kubectl patch --local -f - --type merge -p '{}' -o json | jq -s .; }
chart() { helm template localvol "$CHART" -n localvol --kube-version 1.34.0 "$@"; }

# pick KIND FILTER: from $WORK/objects.json.
pick() { jq -cSr "map(select(.kind == \"$1\")) | $2" "$WORK/objects.json"; }

# refused STATUS MESSAGE COMMAND...
refused() {
    run "${@:3}"
    equal "$status" "$1" && contains "$output" "$2"
}

# agree CONFIG [STATE DIRECTORY [KUBELET'S DIRECTORY]]: but for Helm's own labels, and the ConfigMap's way of saying the same.
agree() {
    local state=${2:-/var/lib/localvol} side
    chart -f "$1" --set "stateDir=$state" ${3:+--set "kubeletDir=$3"} >"$WORK/chart.yaml"
    "$LOCALVOL" manifests --config "$1" --namespace localvol --state-dir "$state" ${3:+--kubelet-dir "$3"} >"$WORK/command.yaml"
    for side in chart command; do
        to_json <"$WORK/$side.yaml" | jq -S 'map(select(.kind != "Namespace") |
            del(.data, .metadata.labels["helm.sh/chart", "app.kubernetes.io/managed-by"])) | sort_by(.kind, .metadata.name)' >"$WORK/$side.json"
        diff <("$LOCALVOL" check-config "$1") <("$LOCALVOL" check-config "$WORK/$side.yaml")
    done
    contains "$(<"$WORK/chart.json")" '"kind": "DaemonSet"'
    diff "$WORK/chart.json" "$WORK/command.json"
}

@test "the chart and localvol manifests install the same" {
    agree "$PLAIN/discovery.yaml"
    config_write <<'YAML'
storageClassMap:
  a.dotted: {hostDir: /mnt/shared/, namePattern: "a*", labels: {answer: "yes", version: "1.10", none: ""}}
  b: {hostDir: /mnt/shared, namePattern: "b*", selector: [{matchExpressions: [{key: rack, operator: Exists}]}]}
  c: {deviceSelector: {paths: [/dev/none], rotational: false, minSize: 2000000000000}, blockCleanerCommand: [/bin/x, "é: #\n'", "no"]}
  d: &d {hostDir: /mnt/d, mountDir: /disks, blockCleanerCommand: [/scripts/shred.sh, 2]}
  e: {<<: *d, hostDir: /mnt/e, mountDir: /more}
provisionerNotReadyNodeTaintKey: example.com/wait
wipeRateLimit: 100000000
storageCapacity: Off
nodeCleanup: {storageClassNames: [b], deleteClaims: true}
YAML
    agree "$CONFIG" /srv/state

    # Helm would misread this one.
    config_write <<<"{x-base: &b {fsType: xfs, labels: {v: 1.10, on: yes}}, STORAGECLASSMAP: {a: {<<: *b, HOSTDIR: /a, fstype: ext4}}}"
    "$LOCALVOL" manifests --config <(cat "$CONFIG") | to_json | jq '.[] | select(.kind == "ConfigMap")' >"$WORK/configmap.json"
    diff <("$LOCALVOL" check-config "$CONFIG") <("$LOCALVOL" check-config "$WORK/configmap.json")
}

@test "both mount the keys and the master key's Secret alike, and refuse the same collisions" {
    # added FIELD: the DaemonSet's volumes or volumeMounts for keys.
    added() { jq -cS "[.[] | select(.kind == \"DaemonSet\") | .. | .$1? // empty | .[] | select(.name | test(\"key\"))]" "$WORK/chart.json"; }

    config_write <<'YAML'
storageClassMap: {a: {hostDir: /mnt/a, volumeMode: Block, encryption: PerVolume, allowDiscards: true, wipeFallback: Refuse}}
keyDirectory: /var/lib/localvol-keys/
masterKeyFile: [/etc/master/new, /etc//master/old]
erasureRetention: 30d
YAML
    agree "$CONFIG"
    equal "$(added volumes)" '[{"hostPath":{"path":"/var/lib/localvol-keys","type":"DirectoryOrCreate"},"name":"localvol-keys"},'\
'{"name":"localvol-master-key","secret":{"defaultMode":256,"optional":true,"secretName":"localvol-master-key"}}]'
    equal "$(added volumeMounts)" '[{"mountPath":"/var/lib/localvol-keys","name":"localvol-keys"},'\
'{"mountPath":"/etc/master","name":"localvol-master-key","readOnly":true}]'
    contains "$(chart -f "$CONFIG" --set masterKeySecret=mine)" "secretName: mine"
    chart -f "$CONFIG" --set masterKeySecret=false,masterKeyFile=/var/lib/localvol/master | to_json >"$WORK/chart.json"
    equal "$(added volumes | jq -c 'map(.name)')" '["localvol-keys"]'

    config_write <<<"{storageClassMap: {}, keyDirectory: /srv/state/keys, masterKeyFile: /etc/master/key}"
    agree "$CONFIG" /srv/state
    equal "$(added volumes | jq -c 'map(.name)')" '["localvol-master-key"]'

    while IFS='|' read -r keys message; do
        config_write <<<"{storageClassMap: {localvol-master-key: {hostDir: /mnt/a}}, $keys}"
        refused 1 "$message" chart -f "$CONFIG"
        refused 2 "$message" "$LOCALVOL" manifests --config "$CONFIG"
    done <<'CASES'
keyDirectory: /dev/keys|mounted at /dev; choose another keyDirectory
keyDirectory: /k, masterKeyFile: [/a/new, /b/old]|put them in one directory
keyDirectory: /k, masterKeyFile: /etc/key|a Secret at /etc would collide with the mount at /etc/provisioner/config
keyDirectory: /k, masterKeyFile: /key|a Secret at / would collide
keyDirectory: /k/keys, masterKeyFile: /k/key|would collide with the mount at /k/keys
keyDirectory: /k, masterKeyFile: /var/lib/localvol/m/key|would collide with the mount at /var/lib/localvol
keyDirectory: /k, masterKeyFile: /m/key|needs a volume named localvol-master-key
CASES
}

@test "both add the container csi for a Thin class and for no other, and Kubernetes gives it no token" {
    # pod FILTER
    pod() { jq -c ".[] | select(.kind == \"DaemonSet\") | .spec.template.spec | $1" "$WORK/chart.json"; }

    config_write <<<"storageClassMap: {a: {provisioning: LVM, volumeGroup: data}}"
    agree "$CONFIG" "" /var/lib/k0s/kubelet
    equal "$(pod '[.containers[].name]')" '["localvol"]'
    not grep kubelet <(pod .)

    config_write <<<"storageClassMap: {a: {provisioning: Thin, volumeGroup: data, overcommit: 2.5}, b: {hostDir: /mnt/b}}"
    agree "$CONFIG"
    equal "$(pod '.containers[1].command')" '["/usr/bin/localvol","csi","--kubelet-dir=/var/lib/kubelet"]'
    agree "$CONFIG" "" /var/lib/k0s//kubelet/
    equal "$(pod '.containers[1].volumeMounts[0] | [.mountPath, .mountPropagation]')" '["/var/lib/k0s/kubelet","Bidirectional"]'
    equal "$(pod '.volumes[] | select(.name == "localvol-kubelet") | .hostPath.path')" '"/var/lib/k0s/kubelet"'

    kubectl create serviceaccount localvol -n "$NAMESPACE"
    for values in hostNetwork=false hostNetwork=true,privileged=false,mountDevVolume=false; do
        chart -f "$CONFIG" --set "$values" | to_json >"$WORK/chart.json"
        pod '{apiVersion: "v1", kind: "Pod", metadata: {name: "agent"}, spec: .}' |
            kubectl create -n "$NAMESPACE" --dry-run=server -o json -f - >"$WORK/pod.json"
        equal "$(jq -c '[.spec.containers[] | any(.volumeMounts[]; .name | startswith("kube-api-access"))]' "$WORK/pod.json")" '[true,false]'
    done

    refused 1 kubeletDir chart -f "$CONFIG" --set kubeletDir=kubelet
    refused 2 --kubelet-dir "$LOCALVOL" manifests --config "$CONFIG" --kubelet-dir kubelet
    config_write <<<"storageClassMap: {a: {provisioning: thin, volumeGroup: data}, localvol-kubelet: {hostDir: /mnt/b}}"
    refused 1 "needs a volume named localvol-kubelet" chart -f "$CONFIG"
    refused 2 "needs a volume named localvol-kubelet" "$LOCALVOL" manifests --config "$CONFIG"
}

@test "the chart passes on every key of the configuration" {
    "$LOCALVOL" check-config "$FULL" >"$WORK/full.json"
    chart -f "$WORK/full.json" --set postRenderer=true -s templates/configmap.yaml >"$WORK/configmap.yaml"
    diff "$WORK/full.json" <("$LOCALVOL" check-config "$WORK/configmap.yaml")
    for key in $(jq -r 'keys[]' "$WORK/full.json"); do
        contains "$(<"$CHART/templates/_config.tpl")" "\"$key\""
    done
}

@test "the plain manifests are current, and the versions agree" {
    "$PLAIN/generate" "$LOCALVOL" "$WORK/etc"
    for file in "$WORK"/etc/*; do
        diff "$PLAIN/${file##*/}" "$file" || fail "run make update-manifests"
        contains "$(<"$PLAIN/kustomization.yaml")" "- ${file##*/}"
    done
    version=$("$LOCALVOL" --version)
    equal "$(grep -cix "\(app\)\?version: ${version#* }" "$CHART/Chart.yaml")" 2
    grep -qx "version: ${version#* }" "$ROOT/packaging/helm-plugin/plugin.yaml"
}

@test "the API server accepts the manifests, plain and printed" {
    needs_kubernetes 30
    kubectl apply --dry-run=server -k "$PLAIN" >"$WORK/plain" 2>"$WORK/warnings" || fail "$(<"$WORK/warnings")"
    contains "$(<"$WORK/plain")" "daemonset.apps/localvol"
    "$LOCALVOL" manifests --config "$FULL" --namespace "$NAMESPACE" --image example.invalid/localvol:1 |
        kubectl apply --server-side --force-conflicts --dry-run=server -f - -o json | jq .items >"$WORK/objects.json"
    equal "$(pick DaemonSet '.[] | "\(.metadata.namespace) \(.spec.template.spec.containers[].image)"')" "$NAMESPACE example.invalid/localvol:1"
    equal "$("$LOCALVOL" manifests --config "$FULL" --only config --json | jq -c '[.items[].kind]')" '["ConfigMap"]'
    equal "$("$LOCALVOL" manifests --config "$FULL" --namespace kube-system --json | jq 'any(.items[]; .kind == "Namespace")')" false
}

@test "upstream's values keep their meaning" {
    helm lint --strict "$CHART" -f "$BATS_TEST_DIRNAME/upstream-values.yaml"
    chart -n "$NAMESPACE" --set admissionPolicy.enabled=false -f "$BATS_TEST_DIRNAME/upstream-values.yaml" | to_json >"$WORK/objects.json"
    jq '{apiVersion: "v1", kind: "List", items: map(select(.apiVersion != "monitoring.coreos.com/v1"))}' "$WORK/objects.json" |
        kubectl apply --dry-run=server -f -

    pod() { pick DaemonSet ".[0].spec.template.spec | $1"; }
    equal "$(pick DaemonSet '.[] | [.metadata.name, .spec.updateStrategy, .spec.template.metadata]')" \
        '["full",{"type":"OnDelete"},{"annotations":{"note":"kept"},"labels":{"app.kubernetes.io/instance":"localvol","app.kubernetes.io/name":"short","team":"db"}}]'
    equal "$(pod '[.serviceAccountName, .priorityClassName, .hostPID, .nodeSelector.pool, .tolerations[].key, .initContainers[].name, .imagePullSecrets[].name, (.affinity | keys[])]')" \
        '["account","important",true,"db","db","example.com/wait","prepare","pull","nodeAffinity"]'
    equal "$(pod '.containers[0] | [.imagePullPolicy, .securityContext, .resources.limits.memory, .env[-1].value, .volumeMounts[-1].name, (.livenessProbe, .startupProbe | .tcpSocket.port)]')" \
        '["Always",{"privileged":true,"runAsUser":0},"512Mi","/extra/kubeconfig","extra","metrics","metrics"]'
    equal "$(pick StorageClass '[.[] | [.provisioner, .reclaimPolicy, (.metadata.annotations | length), .allowedTopologies[0].matchLabelExpressions[0].values[0]]]')" \
        '[["kubernetes.io/no-provisioner","Delete",0,null],["example.com/none","Retain",1,"a"],["kubernetes.io/no-provisioner","Delete",0,"localvol"]]'
    equal "$(pick ServiceMonitor '.[0] | [.metadata.namespace, .metadata.labels.release, .spec.endpoints[0].interval]')" '["watchers","7","20s"]'
    equal "$(pick ClusterRole '.[] | select(.metadata.name == "full-extra").rules[].resources')" '["configmaps"]'

    pick ConfigMap '.[0]' | config_write
    equal "$("$LOCALVOL" check-config "$CONFIG" | jq -c '[.setPVOwnerRef, .useNodeNameOnly, .useJobForCleaning, .nodeLabelsForPV[], .labelsForPV.generation,
        .storageClassMap.plain.wipe, (.storageClassMap.rich | .mountDir, .accessMode, .fsType, .wipe, .shredPasses, (.selector | length))]')" \
        '[true,true,true,"zone","2","Zero","/disks","ReadWriteOncePod","xfs","Shred",2,1]'
}

@test "the controller is scraped, the alerts are installed, and StorageClasses take labels and annotations" {
    cat >"$WORK/values.yaml" <<'YAML'
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true, disabled: [LocalvolForeignPool], runbookBase: "https://wiki.example/docs"}
classes: [{name: a, hostDir: /a, storageClass: {isDefaultClass: true, labels: {tier: 1}, annotations: {note: "x: y"}}}]
YAML
    chart -f "$WORK/values.yaml" | to_json >"$WORK/objects.json"
    equal "$(pick PodMonitor '.[0].spec | [.selector.matchLabels, .podMetricsEndpoints[0].port]')" \
        "$(pick Deployment '.[0].spec | [.selector.matchLabels, .template.spec.containers[0].ports[0].name]')"
    equal "$(pick PrometheusRule '.[0].spec.groups[].rules[].alert' | sort)" \
        "$(grep -oP 'alert: \K\w+' "$CHART/alerts.yaml" | grep -vx LocalvolForeignPool | sort)"
    equal "$(pick PrometheusRule '[.[0].spec.groups[].rules[].annotations.runbook_url | startswith("https://wiki.example/docs/")] | unique')" '[true]'
    equal "$(pick StorageClass '.[0].metadata | [.labels.tier, .annotations.note, (.annotations | length)]')" '["1","x: y",2]'
}

@test "rights and policies are installed only where they are of use" {
    chart --kube-version 1.29.4 | to_json >"$WORK/objects.json"
    equal "$(pick ValidatingAdmissionPolicy length)" 0
    equal "$(pick ClusterRole '[.[].rules[] | select(.resources | index("nodes")).verbs[]] | unique')" '["get","list","watch"]'
    equal "$(pick ClusterRole '[.[].rules[] | select(.resources | index("persistentvolumeclaims")).verbs[]] | index("delete")')" null
    chart --set rbac.create=false,serviceAccount.create=false,admissionPolicy.enabled=false,controller.enabled=false | to_json >"$WORK/objects.json"
    equal "$(jq -c 'map(.kind | select(test("Role|Account|Policy")))' "$WORK/objects.json")" '[]'
}

@test "bad values and flags are refused, with the cause" {
    refused 1 "is upstream's provisioner" chart --set image=example.invalid/sig-storage/local-volume-provisioner:v2.9.0
    refused 1 "only on Linux" chart --set enableWindows=true
    refused 1 "two agents on one node" chart --set updateStrategy.rollingUpdate.maxSurge=1
    refused 1 "tolerashuns" chart --set tolerashuns=1
    refused 1 "needs a hostDir" chart --set 'classes[0].name=a'
    refused 1 "given twice" chart --set 'classes[0].name=a,classes[0].hostDir=/a,storageClassMap.a.hostDir=/b'
    patch='customizeComponents.patches[0].resourceType'
    refused 1 "patches[0] is for objects that the chart makes" chart --set "$patch=DaemonSet"
    refused 1 "patches[0] is for objects that the chart makes" chart --set "$patch=*"
    contains "$(chart --set "$patch=DaemonSet,postRenderer=true")" "resourceType: DaemonSet"
    contains "$(chart --set "$patch=PersistentVolume")" "resourceType: PersistentVolume"

    config_write <<<"storageClassMap: {a: {hostDir: /a, mountDir: /var/lib/localvol}}"
    refused 1 "give the class a another mountDir" chart -f "$CONFIG"
    refused 2 "give the class a another mountDir" "$LOCALVOL" manifests --config "$CONFIG"
    refused 2 "is upstream's provisioner" "$LOCALVOL" manifests --config "$FULL" --image local-volume-provisioner@sha256:0
    refused 2 "--image:" "$LOCALVOL" manifests --config "$FULL" --image 'a b'
    refused 2 "--namespace:" "$LOCALVOL" manifests --config "$FULL" --namespace "It's"
    refused 2 '"agents" is none of' "$LOCALVOL" manifests --config "$FULL" --only config,agents
    refused 2 "cannot open" "$LOCALVOL" manifests --config "$WORK/absent"
}
