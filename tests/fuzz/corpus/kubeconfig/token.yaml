current-context: c
contexts: [{name: c, context: {cluster: k, user: u, namespace: n}}]
clusters:
  - name: k
    cluster: {server: "https://[::1]:6443/prefix", tls-server-name: api, proxy-url: "http://localhost:3128", insecure-skip-tls-verify: true}
users: [{name: u, user: {token: abc, as: someone, as-groups: [g]}}]
