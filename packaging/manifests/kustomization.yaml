# Offers what is mounted or linked in each node's /mnt/localvol. See docs/getting-started/install-kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - access.yaml
  - policy.yaml # needs Kubernetes 1.30
  - crd.yaml
  - config.yaml
  - agent.yaml
  - controller.yaml # static volumes work without it
  - storageclass.yaml
images:
  - name: localvol
    newName: localvol # where you pushed the image

# The rest keeps the admission policies in force under `namespace`, `namePrefix` and `nameSuffix`, here or in an overlay.
configurations:
  - name-references.yaml
patches:
  - target: {kind: ClusterRole, name: localvol-controller}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [localvol.io], resources: [accounts], resourceNames: [localvol], verbs: [act-as-controller]}
  - target: {kind: ValidatingAdmissionPolicy, name: localvol-controller}
    patch: |
      - {op: test, path: /spec/matchConditions/0/name, value: controller}
      - op: replace
        path: /spec/matchConditions/0/expression
        value: >-
          request.userInfo.?username.orValue('') == 'system:serviceaccount:localvol:localvol-controller' ||
          request.userInfo.?username.orValue('').matches('^system:serviceaccount:[^:]+:.*localvol-controller') &&
          authorizer.group('localvol.io').resource('accounts').name('localvol').check('act-as-controller').allowed() &&
          !authorizer.group('localvol.io').resource('accounts').name('localvol').check('granted-to-nobody').allowed()
