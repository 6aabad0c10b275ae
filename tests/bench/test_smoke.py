import re
import shutil
import subprocess
import sys

from bench import page, tables
from bench.rows import Result
from lab.site import CHECKOUT


def benchmark(*arguments):
    command = [sys.executable, "-m", "bench", *arguments]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)


def test_the_benchmark_measures_the_chosen_row_and_no_other():
    result = benchmark("textbook", "ipv6", "--rounds", "2")

    assert result.returncode == 0, result.stderr
    assert re.findall(r"^\| (`.*?) +\| [\d,]+ ± ", result.stdout, re.MULTILINE) == ["`l3dr` requests, IPv6"]


def test_words_that_select_nothing_are_refused():
    result = benchmark("http", "handover")

    assert result.returncode == 2
    assert "no row has all of these words: http handover" in result.stderr


def test_no_two_rows_share_a_result():
    assert len({row.key for row in tables.ROWS}) == len(tables.ROWS)


def test_the_page_shows_the_kept_results(tmp_path):
    docs = shutil.copytree(CHECKOUT / "docs", tmp_path / "docs")
    page.update(docs, {})

    assert (docs / "performance.md").read_text() == (CHECKOUT / "docs/performance.md").read_text()


def test_an_update_keeps_other_rows_and_judges_targets_by_added_cost(tmp_path):
    docs = shutil.copytree(CHECKOUT / "docs", tmp_path / "docs")
    ipv4, ipv6 = (row for row in tables.ROWS if "textbook" in row.words)
    page.update(docs, {ipv4.key: Result(ours=[160], other=[200], floor=[100], machine="One.")})
    page.update(docs, {ipv6.key: Result(ours=[180], other=[200], floor=[100], machine="Another.")})

    text = (docs / "performance.md").read_text()
    verdicts = re.findall(r"the textbook rule .* at most 0.7 +\| (\S+) +\| (\S+)", text)
    assert verdicts == [("0.60", "met"), ("0.80", "**missed**")]
