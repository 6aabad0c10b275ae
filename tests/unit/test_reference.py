"""The farm reference names all that the model reads."""

from pathlib import Path

from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory.farms import FARM_KEYS
from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory.hosts import BACKEND_KEYS, HOST_VARIABLES


def test_every_key_and_variable_is_in_the_reference():
    page = (Path(__file__).parents[2] / "docs/farms.md").read_text()
    assert [name for name in (*FARM_KEYS, *BACKEND_KEYS, *HOST_VARIABLES) if f"`{name}`" not in page] == []
