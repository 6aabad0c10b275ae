"""docs/reference.md"""

from collections.abc import Iterable, Iterator, Mapping

from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory import shapes
from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory.settings import Key
from reference.variables import BY_ROLE, FARM, NOTICE
from reference.words import default_of, values_of

_OPENING = f"""\
# Reference

<!-- {NOTICE} -->

Every key and variable. [Farms](farms.md) says where they go and how they may be spelt.
"""


def text() -> str:
    parts = [
        _OPENING,
        "## Farms\n\nThe keys of `lb_farm_NAME`.\n",
        _table(FARM.keys),
        "## Variables of backends\n\nWith `{FARM: VALUE}`, the key `default` holds for the farms that are not named.\n",
        _table(BY_ROLE["backend"]),
        "## Variables of balancers\n",
        _table(BY_ROLE["balancer"]),
        "## Mappings\n",
    ]
    keys = (*FARM.keys.values(), *BY_ROLE["balancer"].values())
    for name, nested in {found.name: found for found in _mappings(key.parser.shape for key in keys)}.items():
        parts += [f"### {name}\n", _table(nested.keys) if isinstance(nested, shapes.Table) else _by_type(nested)]
    return "\n".join(parts).replace("(reference.md#", "(#")


def _mappings(within: Iterable[object]) -> Iterator[shapes.Table | shapes.Typed]:
    for shape in within:
        if isinstance(shape, shapes.Table | shapes.Typed):
            yield shape
            tables = [shape.keys] if isinstance(shape, shapes.Table) else shape.tables.values()
            yield from _mappings(key.parser.shape for keys in tables for key in keys.values())
        elif isinstance(shape, tuple):
            yield from _mappings(shape)


def _table(keys: Mapping[str, Key]) -> str:
    rows = (
        f"| `{name}` | {values_of(key.parser.shape)} | {default_of(key)} | {key.about} |\n"
        for name, key in keys.items()
    )
    return "| Key | Values | Default | Meaning |\n|---|---|---|---|\n" + "".join(rows)


def _by_type(typed: shapes.Typed) -> str:
    """Each key once, under the types that have it."""
    groups: dict[str, dict[str, Key]] = {}
    for keys in typed.tables.values():
        for name, key in keys.items():
            types = ", ".join(f"`{kind}`" for kind, others in typed.tables.items() if others.get(name) is key)
            groups.setdefault(types, {})[name] = key
    opening = f"`type` is one of {values_of(shapes.Words(tuple(typed.tables)))}.\n"
    return "\n".join([opening, *(f"For {types}:\n\n{_table(keys)}" for types, keys in groups.items())])
