{{- /* A volume has its class's name where that is valid, because init containers refer to it. */}}
{{- $volumes := list }}
{{- $mounts := list }}
{{- $mounted := dict .Values.stateDir .Values.stateDir "/host/proc" "/proc" "/run/udev" "/run/udev" "/etc/provisioner/config" "" }}
{{- if .Values.mountDevVolume }}{{ $_ := set $mounted "/dev" "/dev" }}{{ end }}
{{- range $name, $class := include "localvol.classes" . | fromYaml }}
  {{- if $class.hostDir }}
    {{- $volume := regexMatch "^[a-z0-9-]{1,63}$" $name | ternary $name (printf "class-%d" (len $volumes)) }}
    {{- $hostDir := clean $class.hostDir }}
    {{- $mountDir := clean $class.mountDir }}
    {{- $volumes = append $volumes (dict "name" $volume "hostPath" (dict "path" $hostDir "type" "DirectoryOrCreate")) }}
    {{- if not (hasKey $mounted $mountDir) }}
      {{- $_ := set $mounted $mountDir $hostDir }}
      {{- $mounts = append $mounts (dict "name" $volume "mountPath" $mountDir "mountPropagation" "HostToContainer") }}
    {{- else if ne (get $mounted $mountDir) $hostDir }}
      {{- fail (printf "something else is mounted at %s; give the class %s another mountDir" $mountDir $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $taken := keys $mounted | sortAlpha }}
{{- range .Values.additionalVolumeMounts }}{{ $taken = append $taken (toString .mountPath) }}{{ end }}
{{- $keys := include "localvol.keyMounts" (list . $taken) | fromYaml }}
{{- $csi := include "localvol.csi" . | fromYaml }}
{{- range $own := concat $keys.volumes $csi.volumes }}
  {{- range $volumes }}
    {{- if eq .name $own.name }}{{ fail (printf "the DaemonSet needs a volume named %s; rename that class" .name) }}{{ end }}
  {{- end }}
{{- end }}

{{- $tolerations := .Values.tolerations | default list }}
{{- if .Values.removeNodeNotReadyTaint }}
  {{- $tolerations = append $tolerations (dict "key" (include "localvol.taintKey" .) "operator" "Exists") }}
{{- end }}
{{- $args := .Values.extraArgs | default list }}
{{- if ne .Values.stateDir "/var/lib/localvol" }}
  {{- $args = prepend $args (print "--state-dir=" .Values.stateDir) }}
{{- end }}
{{- $env := list
      (dict "name" "MY_NODE_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName")))
      (dict "name" "MY_NAMESPACE" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.namespace"))) }}
{{- with .Values.kubeConfigEnv }}{{ $env = append $env (dict "name" "KUBECONFIG" "value" .) }}{{ end }}
{{- $strategy := .Values.updateStrategy | default dict -}}

apiVersion: apps/v1
kind: DaemonSet
{{ include "localvol.metadata" (list . "") }}
spec:
  selector:
    matchLabels: {{- include "localvol.selector" . | nindent 6 }}
  updateStrategy: {{- eq ($strategy.type | default "") "OnDelete" | ternary (pick $strategy "type") $strategy | toYaml | nindent 4 }}
  template:
    metadata:
      labels: {{- merge (include "localvol.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with merge (dict) (.Values.podAnnotations | default dict) $csi.annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "localvol.account" . | quote }}
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- with $tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "imagePullSecrets" "affinity" "hostPID" "hostNetwork" "initContainers" }}
      {{- if $value }}
      {{ $key }}: {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: localvol
          image: {{ tpl .Values.image . | quote }}
          {{- with .Values.imagePullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          {{- with $args }}
          args: {{- prepend . "run" | toYaml | nindent 12 }}
          {{- end }}
          env: {{- include "localvol.env" (list $env .Values.extraEnv) | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080, protocol: TCP}
          securityContext: {{- mergeOverwrite (dict "privileged" .Values.privileged) (.Values.securityContext | default dict) | toYaml | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- range $key, $probe := pick .Values "livenessProbe" "readinessProbe" "startupProbe" }}
          {{- if $probe }}
          {{- /* Helm merges the default's httpGet into a probe of another kind. */}}
          {{ $key }}: {{- pick $probe "tcpSocket" "exec" "grpc" | empty | ternary $probe (omit $probe "httpGet") | toYaml | nindent 12 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - {name: provisioner-config, mountPath: /etc/provisioner/config, readOnly: true}
            - {name: localvol-state, mountPath: {{ quote .Values.stateDir }}}
            - {name: localvol-proc, mountPath: /host/proc, readOnly: true, mountPropagation: HostToContainer}
            - {name: localvol-udev, mountPath: /run/udev, readOnly: true}
            {{- if .Values.mountDevVolume }}
            - {name: provisioner-dev, mountPath: /dev}
            {{- end }}
            {{- with concat $mounts $keys.mounts (.Values.additionalVolumeMounts | default list) }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with $csi.containers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: provisioner-config
          configMap: {name: {{ include "localvol.fullname" . }}-config}
        - name: localvol-state
          hostPath: {path: {{ quote .Values.stateDir }}, type: DirectoryOrCreate}
        - name: localvol-proc
          hostPath: {path: /proc, type: Directory}
        - name: localvol-udev
          hostPath: {path: /run/udev, type: DirectoryOrCreate}
        {{- if .Values.mountDevVolume }}
        - name: provisioner-dev
          hostPath: {path: /dev, type: Directory}
        {{- end }}
        {{- with concat $volumes $keys.volumes $csi.volumes (.Values.additionalVolumes | default list) }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
