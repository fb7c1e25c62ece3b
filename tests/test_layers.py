"""Each package imports only from those below it."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1] / "src" / "fastlin"
LAYERS = [
    {"persistence", "plots"},
    {"estimators"},
    {"selection", "inference"},
    {"kernel", "robust"},
    {"fitting"},
    {"solvers"},
    {"objective"},
    {"losses", "penalties"},
    {"data"},
    {"threads"},
    {"resources", "serial_blas", "arrays"},
    {"_core"},
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names = [node.args[0].value] if isinstance(node.args[0], ast.Constant) else []
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("fastlin."))


@pytest.mark.parametrize("package", sorted(DEPTHS))
def test_imports_point_down(package):
    files = [*ROOT.glob(f"{package}.py"), *ROOT.glob(f"{package}/**/*.py")]
    assert files
    for file in files:
        others = set(imported_packages(file)) - {package}
        assert {other for other in others if DEPTHS[other] <= DEPTHS[package]} == set(), file


def test_every_module_has_a_layer():
    found = {path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")}
    assert found == {"__init__", *DEPTHS}
