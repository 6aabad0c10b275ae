"""Debian root file systems, built once and shared read-only by all hosts."""

import fcntl
import hashlib
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from lab.description import System
from lab.process import run

CACHE = Path("/var/cache/nftfarm-lab")
USER = "admin"

_BASE = ["openssh-server", "python3", "sudo", "systemd", "systemd-sysv"]
_PRODUCT = ["conntrack", "iproute2", "nftables", "python3-dnspython", "python3-nftables"]
_TOOLS = ["ethtool", "procps", "tcpdump"]
# Ansible's apt module installs its own library first.
_INSTALLABLE = [*_PRODUCT, "python3-apt"]

_UNREAD = ("doc", "info", "locale", "man")
_HASTE = ["--dpkgopt=force-unsafe-io", *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in _UNREAD)]

# Hooks are shell commands that get the root as $1.
_LOCAL_REPOSITORY = [
    'mkdir -p "$1/srv/packages/partial"',
    (
        'APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get --yes --download-only -o Dir::Cache::Archives="$1/srv/packages"'
        f" install {' '.join(_INSTALLABLE)}"
    ),
    'cd "$1/srv/packages" && rm -r partial lock && apt-ftparchive packages . >Packages',
    'echo "deb [trusted=yes] file:/srv/packages ./" >"$1/etc/apt/sources.list.d/lab.list"',
]
_COMMON = [
    f'chroot "$1" useradd --create-home --shell /bin/bash {USER}',
    f'echo "{USER} ALL=(ALL) NOPASSWD: ALL" >"$1/etc/sudoers.d/{USER}"',
    'rm -f "$1"/etc/ssh/ssh_host_* "$1/etc/resolv.conf"',
    # Timers would wake up in the middle of a test or a measurement.
    'rm -rf "$1/etc/systemd/system/timers.target.wants"',
]
# Last, since the hooks before it download from these sources.
_NO_MIRROR = 'find "$1/etc/apt" -type f \\( -name "*.list" -o -name "*.sources" \\) ! -name lab.list -delete'
_VM_PACKAGES = ["busybox-static", "kmod"]
_VM_HOOK = (Path(__file__).parent / "guest/equip").read_text()


def root_for(system: System, release: str, extra: Sequence[str] = ()) -> Path:
    """Give the root of such a system with these extra packages, and build it if the cache lacks it.

    That of a virtual machine is a directory with the files vmlinuz, initramfs and disk.
    """
    fresh, vm = system is System.FRESH, system is System.VM
    packages = [*_BASE, *([] if fresh else [*_PRODUCT, *_TOOLS]), *(_VM_PACKAGES if vm else []), *extra]
    hooks = [*_COMMON, *(_LOCAL_REPOSITORY if fresh else []), *([_VM_HOOK] if vm else []), _NO_MIRROR]
    recipe = ["--variant=apt", f"--include={','.join(packages)}", *(f"--customize-hook={hook}" for hook in hooks)]
    root = CACHE / f"{release}-{system}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    CACHE.mkdir(mode=0o700, exist_ok=True)
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            print(f"Building a Debian {release} root in {root} (once, about a minute)", file=sys.stderr)
            _build([*_HASTE, *recipe, release], root, packed=vm)
    return root


def _build(arguments: list[str], root: Path, *, packed: bool) -> None:
    partial = root.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    # In namespaces of its own, an interrupted build leaves neither mounts nor processes.
    contained = ["unshare", "--mount-proc", "--pid", "--kill-child"]
    try:
        partial.mkdir()
        partial.chmod(0o755)
        tree = partial / "tree" if packed else partial
        run([*contained, "mmdebstrap", "--mode=root", *arguments, tree], timeout=1800)
        if packed:
            _pack(tree)
        partial.rename(root)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _pack(tree: Path) -> None:
    for name in ("vmlinuz", "initramfs"):
        (tree / "boot" / name).rename(tree.with_name(name))
    run(["mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", tree, tree.with_name("disk"), "2G"], timeout=600)
    shutil.rmtree(tree)
