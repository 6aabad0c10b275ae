"""Writes the farm reference, the editors' schema and the roles' argument specs from the tables of keys."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path.append(str(CHECKOUT / "collections"))
