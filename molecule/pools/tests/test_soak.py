"""Many random changes, under connections that are busy, silent and new."""

import json
import random
import subprocess
import threading
from contextlib import contextmanager

from steering import ORDERS, broken, farms_of

CHANGES = 200
MOST_HELD = 800  # an echo server has 1,024 descriptors
RUNS = {70: "enabled", 140: "absent"}  # by change, the state in which a run leaves web4


@contextmanager
def ordering(lb):
    """One process takes every order, since starting Python would take longer than the change."""
    command = [*lb.prefix, "python3", "-Bc", ORDERS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def order(backend, **change):
            print(json.dumps({"backend": backend} | change), file=process.stdin, flush=True)
            return process.stdout.readline()

        yield order


class Traffic:
    """Short connections in the background. Only while it is paused may a backend's connections be cut."""

    def __init__(self, farms):
        self.pause, self._done = threading.Lock(), threading.Event()
        self.count, self.failures = 0, []
        self._worker = threading.Thread(target=self._work, args=[farms])

    def __enter__(self):
        self._worker.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._worker.join()

    def _work(self, farms):
        while not self._done.wait(0.02) and len(self.failures) < 5:
            service = farms.services[self.count % len(farms.services)]
            self.count += 1
            with self.pause:
                try:
                    farms.stage.client.ask(service.address, service.port)
                except OSError as error:
                    self.failures.append((service, error))


def serving(pool):
    return {name for name, b in pool.items() if b["state"] == "enabled" and b["weight"] and b["health"] == "up"}


def next_change(chance, pool):
    """Something new, which leaves a backend that serves."""
    changes = [{"weight": weight} for weight in (0, 1, 2, 3, 7)]
    changes += [{"state": state} for state in ("enabled", "enabled", "enabled", "draining", "draining", "disabled")]
    changes += [{"health": health} for health in ("up", "up", "up", "down")]
    options = [
        (name, change)
        for name, backend in pool.items()
        for change in changes
        if backend | change != backend and serving(pool | {name: backend | change}) - {"web4"}
    ]
    return chance.choice(options)


def test_two_hundred_changes_break_no_connection():
    chance, fresh = random.Random(3), {"state": "enabled", "weight": 1, "health": "up"}
    with farms_of("web4", soak={"check": "external"}) as farms:
        farms.stage.run()
        pool = dict.fromkeys(farms.members, fresh)
        farms.order(*({"backend": name, "health": "up"} for name in pool))
        flows, checked = farms.hold(farms.services, 20), 0

        with ordering(farms.lb) as order, Traffic(farms) as traffic:
            for step in range(CHANGES):
                if step in RUNS:
                    farms.join("web4", lb_state=RUNS[step], lb_weight=4)
                    farms.stage.run()
                    if not pool.pop("web4", None):
                        pool["web4"] = fresh | {"weight": 4}
                        order("web4", health="up")
                name, change = next_change(chance, pool)
                pool[name] = pool[name] | change
                if change == {"state": "disabled"}:
                    own = [held for held in flows if held.backend == name]
                    assert broken(own) == [], step
                    flows = [held for held in flows if held.backend != name]
                    checked += len(own)
                    for held in own:
                        held.close()
                    with traffic.pause:
                        assert order(name, **change) == "(True, [])\n"
                else:
                    assert order(name, **change) == "(True, [])\n"

                new = farms.hold(farms.services, 2)
                assert {held.backend for held in new} <= serving(pool), step
                flows += new
                # Most stay silent through many changes.
                chance.shuffle(flows)
                assert broken(flows[:10] + flows[MOST_HELD:]) == [], step
                while len(flows) > MOST_HELD:
                    flows.pop().close()
                    checked += 1

        assert broken(flows) == []
        assert traffic.failures == []
        assert traffic.count > 2 * CHANGES
        print(f"{checked + len(flows)} held and {traffic.count} short connections")
