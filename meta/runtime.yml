---
# Earlier releases of 2.19 can leave a worker that ignores SIGTERM, and then wait for it.
requires_ansible: ">=2.19.4,<2.23"
