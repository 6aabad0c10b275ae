---
argument_specs:
  main:
    short_description: Prepare a host for the farms that it is a backend of
    description:
      - Gives it the VIPs, sysctls, rules and tunnels that its farms' topologies need, and checks its routes.
      - The role validates its variables itself, all at once. They are listed in C(docs/farms.md).
    options: {}
