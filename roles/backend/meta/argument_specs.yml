---
# Written by `python -m reference` from the keys in plugins/plugin_utils/inventory. Edit those.
argument_specs:
  main:
    short_description: Prepare a host for the farms that it is a backend of
    description:
      - Gives it the VIPs, sysctls, rules and tunnels that its farms' topologies need, and checks its
        routes.
      - It needs root. C(docs/reference.md) also has the keys of each mapping.
    options:
      lb_address:
        description: 'One address, or one of each family. Default: C(ansible_host), if that is an address.
          Takes an address, a list of these, C({FARM: VALUE}).'
        type: raw
      lb_weight:
        description: 'Its share. With 0 it takes no new connections. Default: 1. Takes 0 to 65535, C({FARM:
          VALUE}).'
        type: raw
      lb_priority:
        description: 'Higher numbers are standbys for the lower ones. Default: 1. See C(docs/pools.md).
          Takes 0 to 65535, C({FARM: VALUE}).'
        type: raw
      lb_state:
        description: 'C(draining) keeps its connections and C(disabled) cuts them. With C(absent) it leaves
          the pool, then loses the farm''s VIP and rules. Default: C(enabled). Takes C(enabled), C(draining),
          C(disabled), C(absent), C({FARM: VALUE}).'
        type: raw
      lb_max_connections:
        description: 'Its own cap on connections. Default: C(limits.open_per_backend). See C(docs/traffic.md).
          Takes 1 to 100000000, C({FARM: VALUE}).'
        type: raw
      lb_mark:
        description: 'Its own mark. Default: the farm''s. See C(docs/traffic.md). Takes 0 to 4294967295,
          C({FARM: VALUE}).'
        type: raw
      lb_snat_source:
        description: 'Its own sources in C(snat). Default: the farm''s. See C(docs/traffic.md). Takes
          an address, a list of these, C({FARM: VALUE}).'
        type: raw
      lb_verify_replies:
        description: 'C(false) skips the test that its replies pass the balancer, for policy routing elsewhere.
          Default: C(true). Takes C(true), C(false).'
        type: raw
      lb_present:
        description: 'C(false) takes the product off the host. Default: C(true). Takes C(true), C(false).'
        type: raw
