import pytest
from featured import source


@pytest.fixture(scope="session", autouse=True)
def addresses(lab):
    """Many clients on one host, and the backends' second addresses. None of them is chosen as a source unasked."""
    extra = {"client": [(source(4, number), source(6, number)) for number in range(20, 250)]}
    extra |= {f"web{number}": [(f"10.0.1.2{number}", f"fd00:1::2{number}")] for number in (1, 2)}
    for name, pairs in extra.items():
        lab[name].namespace.ip(
            command
            for old, new in pairs
            for command in (f"addr replace {old}/24 dev eth0", f"addr replace {new}/64 dev eth0 nodad preferred_lft 0")
        )


@pytest.fixture(scope="session")
def outside(lab):
    return lab["client"]
