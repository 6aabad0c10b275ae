"""Networks of throw-away hosts on one machine, for the demo, the tests and the benchmark."""

from lab.description import Description, Host, System
from lab.lab import Lab
from lab.process import LabError

__all__ = ["Description", "Host", "Lab", "LabError", "System"]
