---
# Written by `python -m reference` from the keys in plugins/plugin_utils/inventory. Edit those.
argument_specs:
  main:
    short_description: Make a host serve the inventory's farms
    description:
      - Reads every C(lb_farm_NAME) variable, loads the rules, holds the VIPs and installs the agent.
      - It needs root. C(docs/reference.md) also has the keys of each mapping.
    options:
      lb_farm_NAME:
        description: One for each farm.
        type: dict
        options:
          vips:
            description: What clients connect to. IPv4 and IPv6 may be mixed. Takes an address, a list
              of these.
            type: raw
            required: true
          ports:
            description: The ports on each VIP, or C(all). Takes 1 to 65535, a service name, a range like
              C(30000-30100), a list of these.
            type: raw
            required: true
          protocols:
            description: 'With C(ports: all), C(all) is every IP protocol but ICMP. Default: C(tcp). Takes
              C(tcp), C(udp), C(sctp), C(all), a list of these.'
            type: raw
          topology:
            description: 'The way of the packets. Default: C(snat). See C(docs/topologies.md). Takes C(snat),
              C(dnat), C(stateless_nat), C(dsr), C(l3dr), C(tunnel), C(local).'
            type: raw
          backend_port:
            description: 'Another port, where the topology can translate it. Default: the VIP''s. Takes
              1 to 65535, a service name.'
            type: raw
          group:
            description: 'The inventory group of its backends. Default: the farm''s name. Takes a name.'
            type: raw
          backends:
            description: Backends that Ansible does not manage. Takes an address, a mapping, a list of
              these.
            type: raw
          balancers:
            description: 'A child group of C(balancers), where there are several clusters. Default: C(balancers).
              Takes a name.'
            type: raw
          scheduler:
            description: 'What picks a backend. Default: C(hash). See C(docs/schedulers.md). Takes C(hash),
              C(round_robin), C(random), C(least_conn), C(least_time).'
            type: raw
          response_time:
            description: 'What C(least_time) measures. Default: C(connections); without TCP, C(check).
              Takes C(connections), C(check).'
            type: raw
          slow_start:
            description: 'How long a backend that begins to serve takes to reach its weight. Default:
              C(0). See C(docs/schedulers.md). Takes C(0) to C(1d), C(none).'
            type: raw
          hash_on:
            description: 'What is hashed. C(symmetric) stands alone, and needs conntrack. Default: C(persistence.by),
              else C([src_addr, src_port]). See C(docs/traffic.md). Takes C(src_addr), C(src_port), C(dst_addr),
              C(dst_port), C(src_mac), C(dst_mac), C(symmetric), a list of these.'
            type: raw
          hash_seed:
            description: 'Give two tiers of balancers different ones. Default: the same everywhere. Takes
              1 to 4294967295.'
            type: raw
          check:
            description: 'Health checks. A backend must pass all of them. Default: by protocol. See C(docs/checks.md).
              Takes C(true), C(false), C(tcp), C(udp), C(icmp), C(http), C(https), C(dns), C(banner),
              C(script), C(agent), C(external), a mapping, a list of these.'
            type: raw
          min_healthy:
            description: 'How many backends stay in the pool, whatever the checks say. Default: 0. See
              C(docs/pools.md). Takes 0 to 65535, a share like C(50%).'
            type: raw
          fallback:
            description: Serves only when no other does, and is not checked. Takes a host, an address,
              a mapping.
            type: raw
          when_empty:
            description: 'What new flows get when there is no backend. Default: C(reject). Takes C(reject),
              C(drop).'
            type: raw
          on_down:
            description: 'What becomes of the connections of a backend that fails. Default: C(keep). Takes
              C(keep), C(cut).'
            type: raw
          persistence:
            description: 'Keeps a client with one backend. A duration is the C(timeout). Default: off,
              but for FTP and TFTP. See C(docs/pools.md). Takes C(true), C(false), C(1s) to C(30d), a
              mapping.'
            type: raw
          idle_timeout:
            description: 'The silence after which a connection may be forgotten. Default: conntrack''s;
              in a handover, C(15m). See C(docs/traffic.md). Takes C(1s) to C(7d).'
            type: raw
          udp_grace:
            description: 'How long UDP flows stay after a change of the pool. Default: C(10s). See C(docs/pools.md).
              Takes C(0) to C(1h).'
            type: raw
          allow:
            description: 'Only these clients get in. A family without an entry is shut out. Default: everyone.
              See C(docs/traffic.md). Takes an address, a prefix, a range, a mapping, a list of these.'
            type: raw
          deny:
            description: These do not get in, even if they are allowed. Takes an address, a prefix, a
              range, a mapping, a list of these.
            type: raw
          limits:
            description: Limits on rates and connections. See C(docs/traffic.md). Takes a mapping.
            type: raw
          helper:
            description: 'A conntrack helper. Default: C(ftp) for TCP port 21, C(tftp) for UDP port 69.
              See C(docs/traffic.md). Takes C(ftp), C(tftp), C(sip), C(none).'
            type: raw
          log:
            description: 'Logs new and refused flows. Default: C(false). See C(docs/traffic.md). Takes
              C(true), C(false), a prefix, a mapping.'
            type: raw
          mark:
            description: A mark for its packets, or a series. See C(docs/traffic.md). Takes 0 to 4294967295,
              a mapping.
            type: raw
          mark_mask:
            description: 'The bits of the mark that are written. The others stay. Default: from the lowest
              bit that a mark uses to the highest. Takes 1 to 4294967295.'
            type: raw
          snat_source:
            description: 'C(snat): sources that new connections take in turn. Default: the outgoing interface''s.
              See C(docs/traffic.md). Takes an address, a list of these.'
            type: raw
          offload:
            description: 'C(snat), C(dnat): uses a flowtable. Default: C(false). See C(docs/traffic.md).
              Takes C(true), C(false).'
            type: raw
          dscp:
            description: 'C(l3dr): for when a run says that two VIPs'' tags collide. Default: from the
              VIP. Takes C({VIP: TAG}).'
            type: raw
          encapsulation:
            description: 'C(tunnel): what wraps the packets. Default: C(ipip). Takes C(ipip), C(vxlan).'
            type: raw
      lb_present:
        description: 'C(false) takes the product off the host. Default: C(true). Takes C(true), C(false).'
        type: raw
      lb_router:
        description: 'C(true) lets a host whose forwarding the role turned on route for anyone. Default:
          C(false). Takes C(true), C(false).'
        type: raw
      lb_probe_vips:
        description: 'C(false) takes a VIP without asking who has it, where the network answers for every
          address. Default: C(true). Takes C(true), C(false).'
        type: raw
      lb_agent:
        description: 'C(false) runs no agent: nothing is probed, and handovers never settle. Default:
          C(true). Takes C(true), C(false).'
        type: raw
      lb_metrics:
        description: 'Adds the rules that count for some metrics. Default: C(false). See C(docs/monitoring.md).
          Takes C(true), C(false).'
        type: raw
      lb_metrics_listen:
        description: Where the agent serves the metrics. See C(docs/monitoring.md). Takes C(ADDRESS:PORT),
          or a port.
        type: raw
      lb_max_pins:
        description: 'The size of each table of pins and of clients. Default: 1048576. See C(docs/pools.md).
          Takes 16 to 67108864.'
        type: raw
      lb_failover:
        description: 'How the balancers of a cluster stand in for each other. Default: C(bgp) with C(lb_bgp),
          else C(vrrp) from two balancers on. See C(docs/clusters.md). Takes C(vrrp), C(bgp), C(none).'
        type: raw
      lb_gateway:
        description: Addresses that move with the VIPs, as the backends' gateway. See C(docs/clusters.md).
          Takes an address, a list of these.
        type: raw
      lb_vrrp:
        description: Settings of VRRP. See C(docs/clusters.md). Takes a mapping.
        type: raw
      lb_bgp:
        description: The routers that the VIPs are announced to by BGP. See C(docs/clusters.md). Takes
          a mapping.
        type: raw
      lb_allow:
        description: 'Only these clients get in to any of its farms. Default: everyone. See C(docs/traffic.md).
          Takes an address, a prefix, a range, a mapping, a list of these.'
        type: raw
      lb_deny:
        description: These get in to none, even if they are allowed. Takes an address, a prefix, a range,
          a mapping, a list of these.
        type: raw
