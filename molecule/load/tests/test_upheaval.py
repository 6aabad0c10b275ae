"""Runs and failovers while the agent steers."""

from loading import BUSY, EVERY_TOPOLOGY, Service, wait_until_counted


def test_a_run_changes_nothing_and_a_change_of_scheduler_breaks_nothing(site, balancer, held):
    to_hash, to_least_conn = BUSY, [Service("ramped"), Service("scripted")]
    for service in (*to_hash, *to_least_conn):
        held.open(service, 30)
    assert site.run("--limit", "balancers").changed == {"lb1": 0, "lb2": 0}

    inventory = site.inventory()
    for services, scheduler in ((to_hash, "hash"), (to_least_conn, "least_conn")):
        for service in services:
            inventory.farms[service.farm]["scheduler"] = scheduler
    site.run("--limit", "balancers", inventory=inventory)
    # A connection from before is pinned by its next packet, and counted from the one after.
    held.assert_unbroken()
    held.assert_unbroken()
    wait_until_counted(balancer, held, to_least_conn)

    site.run()
    held.assert_unbroken()
    wait_until_counted(balancer, held, to_hash)


def test_the_other_balancer_goes_on_with_the_connections_and_their_counts(lab, pair, balancer, held):
    heir = pair[1]
    for service in EVERY_TOPOLOGY:
        held.open(service, 36)
        held.hang_up(service, service.backends[0])
    wait_until_counted(heir, held, EVERY_TOPOLOGY, lambda backend, count: backend["connections"] == count)

    lab.power_off(balancer.name, orderly=False)
    try:
        held.assert_unbroken()
        wait_until_counted(heir, held, EVERY_TOPOLOGY)
        for service in EVERY_TOPOLOGY:
            assert held.open(service, 6) == {service.backends[0]: 6}, service
    finally:
        lab.power_on(balancer.name)
