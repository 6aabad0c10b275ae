"""Which times of jobs are compared with which, and their targets."""

from collections.abc import Iterator
from dataclasses import replace

from bench import jobs
from bench.jobs import Job, Step
from bench.model import Balancer, Software
from bench.rows import Method, Row, Table, Target

_JOBS = Method(jobs.measure, 1)

_CONFIGURING = Table("configure", "Configuring", "seconds", _JOBS, 2, chart="configure")
_CONFIGURING_CPU = Table("configure", "Configuring, by CPU time", "CPU seconds", _JOBS, 2)
_VERDICT = Table("agent", "From a verdict to the kernel", "seconds", _JOBS, 3)
_AGENT = Table("agent", "The agent, checking 2,000 targets every 2 s", "", _JOBS, 2)
_GROWTH = Table("growth", "Jobs at ten times the usual size", "seconds", _JOBS, 2)
_MEMORY = Table("growth", "Memory at ten times the usual size", "MB", _JOBS)

_DSR = Balancer(Software.NFTFARM, "dsr")
_SNAT = Balancer(Software.NFTFARM, "snat", weights=(1,) * 10)
_USUAL_SITE, _LARGE_SITE = (Job(replace(_SNAT, farms=farms), jobs.run_site) for farms in (100, 1000))
_LINEAR = Target("at most", 10)


def _configuring() -> Iterator[Row]:
    def rows(title: str, words: str, ours: Step, against: str, other: Step, target: Target | None) -> Iterator[Row]:
        yield Row(_CONFIGURING, title, words, ours, against, other, target=target)
        ours, other = (Step(step.job, f"{step.name} cpu") for step in (ours, other))
        yield Row(_CONFIGURING_CPU, title, words, ours, against, other)

    nftlb = {}
    for topology in ("snat", "dsr"):
        ours = replace(_SNAT, topology=topology, farms=300)
        nftlb[topology] = Step(Job(replace(ours, software=Software.NFTLB), jobs.load_nftlb), "load")
        title, load = f"The host loads 300 `{topology}` farms", Step(Job(ours, jobs.load_product), "load")
        yield from rows(title, f"load nftlb {topology}", load, "nftlb", nftlb[topology], Target("at most", 0.1))
    for step, target in (("run", Target("below", 1)), ("rerun", Target("at most", 0.6))):
        title, against = f"A {step} of 1,000 farms", "nftlb loading 300"
        yield from rows(title, "site large nftlb", Step(_LARGE_SITE, step), against, nftlb["snat"], target)
    small = Job(_DSR, jobs.run_site)
    for step, bound in (("run", None), ("rerun", Target("at most", 6))):
        title, against = f"A {step} of one farm", "a playbook of one ping"
        yield from rows(title, "site small", Step(small, step), against, Step(small, "ping"), bound)


def _agent() -> Iterator[Row]:
    job = Job(replace(_SNAT, weights=(1, 1), farms=1000), jobs.run_agent)
    verdict, load, title = Step(job, "verdict"), Step(job, "load"), "A backend of one of 1,000 farms fails"
    yield Row(_VERDICT, title, "verdict", verdict, "a full load", load, target=Target("at most", 0.01))
    for title, name, relation, bound in (
        ("Cores", "cores", "below", 0.5),
        ("Peak resident memory, MB", "memory", "below", 150),
        ("False verdicts", "false", "at most", 0),
        ("Probes that arrive each second", "probes", "at least", 1000),
    ):
        yield Row(_AGENT, title, "cost", Step(job, name), target=Target(relation, bound, "figure"))


def _growth() -> Iterator[Row]:
    def row(table: Table, title: str, words: str, pair: tuple[Job, Job], against: str, step: str) -> Row:
        return Row(table, title, words, Step(pair[1], step), against, Step(pair[0], step), target=_LINEAR)

    sites = _USUAL_SITE, _LARGE_SITE
    for step, name in {
        "run": "A run",
        "rerun": "A rerun",
        "check": "`--check --diff`",
        "status": "`nftfarm status`",
        "explain": "`nftfarm explain`",
        "metrics": "`nftfarm metrics`",
        "failure": "A backend of all farms fails",
        "boot": "Boot",
    }.items():
        yield row(_GROWTH, f"{name}, 1,000 farms", f"farms {step}", sites, "100 farms", step)
        if name.startswith("`nftfarm"):
            yield row(_MEMORY, f"{name}, 1,000 farms", f"farms {step}", sites, "100 farms", f"{step} memory")
    few, many = (Job(replace(_DSR, weights=(1,) * count, servers=count), jobs.run_site) for count in (5, 50))
    short, long = (Job(replace(_SNAT, feature="deny", denied=count), jobs.run_site) for count in (50_000, 500_000))
    for step in ("run", "rerun"):
        yield row(_GROWTH, f"A {step}, 50 managed backends", f"backends {step}", (few, many), "5 backends", step)
        yield row(_GROWTH, f"A {step}, 500,000 denied addresses", f"deny {step}", (short, long), "50,000", step)


ROWS = [*_configuring(), *_agent(), *_growth()]
