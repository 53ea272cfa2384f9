# Stands in for upstream's chart: the names, selector and ownership that an upgrade meets, and nothing that runs.
apiVersion: v2
name: local-static-provisioner
version: 2.9.0
