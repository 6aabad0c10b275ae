---
argument_specs:
  main:
    short_description: Make a host serve the inventory's farms
    description:
      - Reads every C(lb_farm_NAME) variable, loads the rules, holds the VIPs and installs the agent.
      - The role validates its variables itself, all at once. They are listed in C(docs/farms.md).
    options: {}
