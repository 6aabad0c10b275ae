from farms import FARMS


def test_a_backend_without_weight_gets_no_new_connection(site, client):
    inventory = site.inventory()
    inventory.host("near1")["lb_weight"] = 0

    run = site.run(inventory=inventory)

    answers = client.ask_from(range(21000, 21050), FARMS["dsr"].vips[4], 80)
    assert {answer.backend for answer in answers} == {"near2"}
    assert {host for host, count in run.changed.items() if count} == {"lb1", "lb2"}
