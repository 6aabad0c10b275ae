"""The generated files, by path."""

import json
from pathlib import Path

from reference import CHECKOUT, page, role_specs, schema
from reference.variables import BY_ROLE


def generated() -> dict[Path, str]:
    files = {
        "docs/reference.md": page.text(),
        "schemas/inventory.json": json.dumps(schema.document(), indent=1) + "\n",
        **{f"roles/{role}/meta/argument_specs.yml": role_specs.text(role) for role in BY_ROLE},
    }
    return {CHECKOUT / name: text for name, text in files.items()}
