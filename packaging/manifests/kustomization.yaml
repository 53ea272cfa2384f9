# Offers what is mounted or linked in each node's /mnt/localvol. See docs/install-kubernetes.md.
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
