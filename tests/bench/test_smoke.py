import re
import subprocess
import sys

from lab.site import CHECKOUT


def test_the_benchmark_measures_the_chosen_row_and_no_other():
    command = [sys.executable, "-m", "bench", "snat", "ipv6", "replies", "--rounds", "2"]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stderr
    assert re.findall(r"^\| (`\w+` \w+) +\| (IPv\d) .*\| \d+ ± ", result.stdout, re.MULTILINE) == [
        ("`snat` replies", "IPv6")
    ]
