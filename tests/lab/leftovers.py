from pathlib import Path

from lab.lab import STATE


def traces_of(name):
    """Everything on the machine that still belongs to the lab of this name."""
    cgroups = Path("/sys/fs/cgroup")
    files = [*STATE.glob(name), *Path("/run/netns").glob(f"lab-{name}*")]
    files += [*cgroups.glob(f"*lab-{name}.*"), *cgroups.glob(f"*/*lab-{name}.*")]
    return files + [path for path in Path("/proc").glob("[0-9]*/cmdline") if _mentions(path, str(STATE / name))]


def _mentions(path, text):
    try:
        return text.encode() in path.read_bytes()
    except OSError:
        return False
