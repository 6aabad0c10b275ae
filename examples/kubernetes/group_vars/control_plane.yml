---
# The endpoint for `kubeadm init --control-plane-endpoint 10.0.0.120:6443`.
# With snat the nodes need no change and no login, and they can use the VIP themselves.
lb_farm_kubernetes:
  group: control_plane
  vips: [10.0.0.120]
  ports: 6443
  check: {type: https, path: /readyz}
  # A watch would otherwise hang on a server that is no longer ready.
  on_down: cut
