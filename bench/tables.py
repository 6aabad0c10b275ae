"""The tables that follow from results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bench import job_rows, load_rows, traffic_rows
from bench.report import figure, table
from bench.rows import Result, Row, Table, quantity

Results = Mapping[str, Result]

ROWS = [*traffic_rows.ROWS, *load_rows.ROWS, *job_rows.ROWS]
_UNMEASURED = "not measured"


class _Claim(NamedTuple):
    """How many times as much work for a CPU others have published, and the words of our row for the same."""

    title: str
    source: str
    published: str
    words: str
    row_title: str


_PAPER, _MAKERS = "Netdev 1.2 paper", "nftlb's makers"
_CLAIMS = [
    _Claim("DSR against IPVS direct routing, IPv4", _PAPER, "9.78", "ipvs", "`dsr` requests, IPv4"),
    _Claim("DSR against IPVS direct routing, IPv6", _PAPER, "5.72", "ipvs", "`dsr` requests, IPv6"),
    _Claim("NAT against IPVS NAT", _PAPER, "about 1", "ipvs", "`dnat` requests, IPv4"),
    _Claim("DNAT against iptables", _MAKERS, "2.2", "http iptables", "`dnat`, 3 backends"),
    _Claim("DSR against DNAT", _MAKERS, "13", "http topologies", "`dsr`"),
]


def measured(results: Results) -> dict[Table, list[Row]]:
    """Group the rows that have a result."""
    groups: dict[Table, list[Row]] = {}
    for row in ROWS:
        if row.key in results:
            groups.setdefault(row.table, []).append(row)
    return groups


def figures(kind: Table, rows: Sequence[Row], results: Results) -> str:
    """Make one table, and say where it was measured."""

    def cells(row: Row) -> list[str]:
        result = results[row.key]
        ours, other, floor = (
            figure(samples, kind.digits) if samples else ""
            for samples in (result["ours"], result["other"], result["floor"])
        )
        ratio = _ratio(quantity(result, "ratio")) if other else ""
        added = _ratio(quantity(result, "ratio of added cost")) if floor else ""
        return [row.title, ours, row.against, other, ratio, floor, added]

    header = ["Work", "nftfarm", "Against", "Its figure", "Ratio", "Bare forwarding", "Ratio of added cost"]
    places = dict.fromkeys((results[row.key]["machine"], len(results[row.key]["ours"])) for row in rows)
    notes = "".join(f"\n{machine} Rounds: {rounds}.\n" for machine, rounds in places)
    return table(f"{kind.title} ({kind.unit})" if kind.unit else kind.title, header, map(cells, rows)) + notes


def targets(rows: Sequence[Row], results: Results) -> str:
    """Judge those of the rows that have a target."""

    def lines() -> Iterator[list[str]]:
        for row in rows:
            if target := row.target:
                result = results.get(row.key)
                value = _ratio(quantity(result, target.quantity)) if result else ""
                verdict = _UNMEASURED if not result else "met" if target.is_met(result) else "**missed**"
                bound = f"{target.quantity} {target.relation} {target.bound:,g}"
                yield [row.table.part, row.title, row.table.unit, row.against, bound, value, verdict]

    return table("Targets", ["Part", "Work", "Unit", "Against", "Target", "Measured", "Result"], lines())


def published(results: Results) -> str:
    """Set our ratios beside those of others."""

    def cells(claim: _Claim) -> list[str]:
        [row] = (row for row in ROWS if row.words >= set(claim.words.split()) and row.title == claim.row_title)
        start = [claim.title, claim.source, claim.published]
        if not (result := results.get(row.key)):
            return [*start, _UNMEASURED, ""]
        if not result["floor"]:
            return [*start, _ratio(quantity(result, "ratio")), ""]
        # These rows give a cost, and the claims work for a cost.
        return [*start, *(_ratio([1 / r for r in quantity(result, name)]) for name in ("ratio", "ratio of added cost"))]

    header = ["Work for a CPU", "Source", "Published, times", "Here, times", "Here, by added cost"]
    return table("Beside published figures", header, map(cells, _CLAIMS))


def _ratio(samples: Sequence[float]) -> str:
    return figure(samples, 3 if 0 < max(samples) < 0.1 else 2)
