{{/* `storageClassMap`, with `classes` added. Each has a mountDir, without which upstream could not read it. */}}
{{- define "localvol.classes" -}}
{{- $classes := .Values.storageClassMap | default dict | deepCopy }}
{{- range .Values.classes }}
  {{- if hasKey $classes .name }}{{ fail (printf "the class %s is given twice" .name) }}{{ end }}
  {{- $_ := set $classes .name (omit . "name" "storageClass" "allowedTopologies") }}
{{- end }}
{{- range $name, $class := $classes }}
  {{- /* Upstream's chart drops what is blank. Any blank that could take more storage or lose a protection stays,
         for localvol to report. So does an unknown key, which may be a misspelt one. */}}
  {{- range $key, $value := $class }}
    {{- $harmless := list "hostdir" "mountdir" "quota" "iolimits" "volumemode" "fstype" "mkfsoptions" "accessmode" "selector" "labels"
          "onexistingdata" "onfailingdisk" "allowdiscards" "default" "minvolumes" "wipe" "verify" "shredpasses" "blockcleanercommand"
          "blockcleanertimeout" "wipedelay" "wiperatelimit" "deactivatetenantmappings" "overcommit" }}
    {{- if kindIs "slice" $value }}{{ $harmless = concat $harmless (list "namepattern" "nodeselector" "provisioning" "volumegroup" "layout") }}{{ end }}
    {{- if and (empty $value) (has (kindOf $value) (list "invalid" "string" "slice")) (has (lower $key) $harmless) }}
      {{- $_ := unset $class $key }}
    {{- end }}
  {{- end }}
  {{- if $class.hostDir }}
    {{- $_ := set $class "mountDir" ($class.mountDir | default $class.hostDir) }}
  {{- else if not (or $class.deviceSelector $class.volumeGroup) }}
    {{- fail (printf "the class %s needs a hostDir or a deviceSelector, or for LVM a volumeGroup" $name) }}
  {{- end }}
{{- end }}
{{- toYaml $classes }}
{{- end }}

{{/* The ConfigMap's data. */}}
{{- define "localvol.config" -}}
{{- $data := dict "storageClassMap" (include "localvol.classes" .) }}
{{- if not (kindIs "invalid" .Values.healthInterval) }}{{ $_ := set $data "healthInterval" (toYaml .Values.healthInterval) }}{{ end }}
{{- with .Values.nodeLabels }}{{ $_ := set $data "nodeLabelsForPV" (toYaml .) }}{{ end }}
{{- range $key := list "nodeLabelsForPV" "labelsForPV" "setPVOwnerRef" "useNodeNameOnly" "useAlphaAPI" "useJobForCleaning"
      "removeNodeNotReadyTaint" "provisionerNotReadyNodeTaintKey" "minResyncPeriod" "topologyKeys" "wipeRateLimit"
      "deactivateTenantMappings" "storageCapacity" "storageDriver" "infraStorageClassEnforcement" "customizeComponents"
      "nodeCleanup" "keyDirectory" "masterKeyFile" "erasureRetention" }}
  {{- $value := index $.Values $key }}
  {{- if or $value (kindIs "bool" $value) }}{{ $_ := set $data $key (toYaml $value) }}{{ end }}
{{- end }}
{{- /* Empty, it allows nothing. */}}
{{- if kindIs "map" .Values.infraStorageClassEnforcement }}
  {{- $_ := set $data "infraStorageClassEnforcement" (toYaml .Values.infraStorageClassEnforcement) }}
{{- end }}
{{- toYaml $data }}
{{- end }}

{{- define "localvol.taintKey" -}}
{{ .Values.provisionerNotReadyNodeTaintKey | default "sig-storage-local-static-provisioner/agent-not-ready" }}
{{- end }}

{{/* The objects of one file in base/, which `localvol manifests` prints too. Takes the root and the file's name. */}}
{{- define "localvol.base" -}}
{{- $root := first . }}
{{- $shared := false }}
{{- range include "localvol.classes" $root | fromYaml }}{{ if .selector }}{{ $shared = true }}{{ end }}{{ end }}
{{- $text := $root.Files.Get (print "base/" (last .))
      | replace "${NAME}" (include "localvol.fullname" $root)
      | replace "${NAMESPACE}" $root.Release.Namespace
      | replace "${ACCOUNT}" (include "localvol.account" $root)
      | replace "${TAINT_KEY}" (include "localvol.taintKey" $root)
      | replace "${SHARED_DISKS}" (toString $shared) }}
{{- range splitList "\n---\n" $text }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "labels" (include "localvol.labels" $root | fromYaml) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}

{{/* Not empty if the admission policies are to be installed. Before 1.30 a token names no node. */}}
{{- define "localvol.hasPolicy" -}}
{{- $wanted := toString .Values.admissionPolicy.enabled }}
{{- if or (eq $wanted "true") (and (ne $wanted "false") (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version)) }}yes{{ end }}
{{- end }}
