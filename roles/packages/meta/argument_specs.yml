---
argument_specs:
  main:
    short_description: Install the packages that a survey found missing
    description: Internal to the roles C(balancer) and C(backend); its interface may change in any release.
    options:
      packages_missing:
        description: Debian packages. Their own units are not started.
        type: list
        elements: str
        required: true
