"""The layout rules of CONTRIBUTING.md."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name

import pytest

from tests.support.helpers import ROOT

PACKAGE_DIR = ROOT / "fpt_plugin"
# A subpackage or module of fpt_plugin imports only those after it.
IMPORT_ORDER = [
    *("apis", "demo", "analysis", "autoconfig", "export", "inference", "engine"),
    *(
        "checkpoint",
        "points",
        "tiled",
        "detection",
        "segmentation",
        "data",
        "config",
        "models",
        "functional",
        "patches",
        "utils",
    ),
    *("shipped", "errors", "task", "constants"),
]
# The only module of the launcher that the package imports. It needs only the standard library.
DISTRIBUTIONS_MODULE = "fpt_launcher.distributions"


def parse_file(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def iter_imports(path):
    """Yield the absolute dotted name of everything that the file imports, at any depth."""
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(parse_file(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def find_imports(paths, modules):
    """Return each (file, imported name) of ``paths`` that is in one of ``modules``."""
    assert paths
    prefixes = tuple(f"{module}." for module in modules)
    return [
        (path.relative_to(ROOT).as_posix(), name)
        for path in paths
        for name in iter_imports(path)
        if f"{name}.".startswith(prefixes)
    ]


def get_source_paths():
    return sorted(ROOT.glob("fpt_*/**/*.py"))


def test_the_import_order_lists_every_subpackage_and_module():
    names = {path.relative_to(PACKAGE_DIR).parts[0] for path in PACKAGE_DIR.rglob("*.py")}
    assert {name.removesuffix(".py") for name in names} == {"__init__", *IMPORT_ORDER}


@pytest.mark.parametrize("name", IMPORT_ORDER)
def test_imports_follow_the_order(name):
    paths = [*PACKAGE_DIR.glob(f"{name}/**/*.py"), *PACKAGE_DIR.glob(f"{name}.py")]
    earlier = [f"fpt_plugin.{other}" for other in IMPORT_ORDER[: IMPORT_ORDER.index(name)]]
    imports = find_imports(paths, ["fpt_launcher", "benchmarks", "tests", *earlier])
    assert [item for item in imports if not item[1].startswith(DISTRIBUTIONS_MODULE)] == []


def test_the_package_does_not_import_mock():
    assert find_imports(get_source_paths(), ["unittest.mock", "mock"]) == []


def is_class_assignment(node):
    """Return whether ``node`` is the target of ``x.__class__ =``, or that name for setattr."""
    if isinstance(node, ast.Attribute):
        return node.attr == "__class__" and isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.Constant) and node.value == "__class__"


def test_the_package_does_not_assign_a_class():
    paths = get_source_paths()
    assert [p for p in paths if any(map(is_class_assignment, ast.walk(parse_file(p))))] == []


def test_only_the_benchmark_tests_import_the_benchmarks():
    paths = set(ROOT.glob("tests/**/*.py")) - set(ROOT.glob("tests/benchmarks/**/*.py"))
    assert find_imports(sorted(paths), ["benchmarks"]) == []


def test_models_do_not_query_the_device_the_compiler_or_the_exporter():
    pattern = re.compile(r"is_(cuda|cpu|compiling|exporting|recording|tracing)|\.device\b")
    paths = list((PACKAGE_DIR / "models").rglob("*.py"))
    assert paths and [path for path in paths if pattern.search(path.read_text())] == []


def test_the_installation_guide_lists_every_patch():
    text = (ROOT / "docs/install.md").read_text(encoding="utf-8")
    names = [path.stem for path in PACKAGE_DIR.glob("patches/[!_]*.py")]
    assert names and [name for name in names if f"| `{name}` |" not in text] == []


def test_importing_the_plugin_replaces_no_registry_entry():
    program = """
import mmcv.cnn, mmcv.transforms, mmengine.runner
from mmengine import registry
def get_entries():
    registries = {k: v for k, v in vars(registry).items() if isinstance(v, registry.Registry)}
    return {(k, name, item) for k, v in registries.items() for name, item in v.module_dict.items()}
before = get_entries()
import fpt_plugin
assert len(before) > 100 and before < get_entries(), before - get_entries()
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
