"""``fpt install``: add the default dependencies that the environment lacks under every name.

pip alone would overwrite a compiled mmcv with mmcv-lite, since they are different distributions.
"""

import json
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

from .distributions import DISTRIBUTIONS, find_distributions, parse_distribution_name

# The forks' mmengine needs the forks of the other libraries.
FORKS = {names[0]: names[-1] for names in DISTRIBUTIONS.values() if names[-1].startswith("onedl")}
# The only distribution that may change: torch needs a newer version than Python bundles, and
# mmengine an older one than the latest.
REPLACEABLE = "setuptools"


class InstallError(Exception):
    """The missing packages cannot be added. The environment is unchanged."""


def _find_pip_command() -> list[str]:
    """Return the command that runs pip for this interpreter, without installing pip."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    # `uv venv` installs no pip. Python bundles its wheel for ensurepip, and it runs from there.
    bundled_dir = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    for wheel_dir in filter(None, [sysconfig.get_config_var("WHEEL_PKG_DIR"), bundled_dir]):
        if wheels := sorted(Path(wheel_dir).glob("pip-*.whl")):
            return [sys.executable, str(wheels[-1] / "pip")]
    raise InstallError("this environment has no pip. Add it first, as with: uv pip install pip")


def _run_pip_install(*arguments: str) -> int:
    return subprocess.run([*_find_pip_command(), "install", *arguments]).returncode


def _is_provided(name: str, installed: Collection[str]) -> bool:
    """Return whether ``name``, or a distribution with the same import name, is installed."""
    alternatives = next((names for names in DISTRIBUTIONS.values() if name in names), [name])
    return name != REPLACEABLE and any(alternative in installed for alternative in alternatives)


def _get_missing_requirements(installed: Collection[str]) -> list[str]:
    """Return the requirements of the ``all`` extra that no installed distribution provides."""
    plugin = find_distributions("fpt-plugin").get("fpt-plugin")
    if plugin is None:
        raise InstallError("fpt-plugin is not installed. Run pip install . in its repository")
    requirements = {}
    for line in plugin.requires or ():
        requirement, _, marker = line.partition(";")
        name = parse_distribution_name(requirement)
        if "all" in marker.split("extra")[-1] and not _is_provided(name, installed):
            # pip evaluates the rest of the marker, such as a Python version.
            condition = re.sub(r"(and )?extra == \S+", "", marker).strip()
            requirements[name] = requirement.strip() + (f"; {condition}" if condition else "")
    if FORKS["mmengine"] in installed:
        return [FORKS.get(name, text) for name, text in requirements.items() if name != REPLACEABLE]
    return list(requirements.values())


def _resolve_versions(requirements: list[str], installed: dict[str, str]) -> dict[str, str]:
    """Return what pip would install for ``requirements``, with the installed versions pinned."""
    with tempfile.TemporaryDirectory() as temp_dir:
        constraints_path = Path(temp_dir, "constraints.txt")
        report_path = Path(temp_dir, "report.json")
        pins = (f"{name}==={version}" for name, version in installed.items() if name != REPLACEABLE)
        constraints_path.write_text("\n".join(pins))
        flags = ["--dry-run", "--quiet", "--report", str(report_path), "-c", str(constraints_path)]
        if _run_pip_install(*flags, *requirements):
            raise InstallError("pip could not resolve them with the installed versions pinned")
        entries = [entry["metadata"] for entry in json.loads(report_path.read_bytes())["install"]]
    return {parse_distribution_name(entry["name"]): entry["version"] for entry in entries}


def install_missing(dry_run: bool) -> int:
    """Install the missing dependencies, or only list them if ``dry_run``. Return the exit code."""
    installed = {name: dist.version for name, dist in find_distributions().items()}
    print("Resolving the missing packages.", flush=True)
    try:
        requirements = _get_missing_requirements(installed)
        resolved = _resolve_versions(requirements, installed) if requirements else {}
    except InstallError as error:
        print(f"fpt: error: {error}. Nothing changed", file=sys.stderr)
        return 1
    missing = [f"{name}=={v}" for name, v in resolved.items() if not _is_provided(name, installed)]
    print(f"To add: {' '.join(missing)}" if missing else "Nothing is missing.", flush=True)
    return _run_pip_install("--no-deps", *missing) if missing and not dry_run else 0
