"""Imports between the parts of the Python package point one way, as docs/internals/architecture.md describes."""

import ast
import graphlib
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "liteshield"
MODULES = {path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}
PARTS = {path.parts[0].removesuffix(".py") for path in MODULES}

# Each may import only those before it. The other parts run or check sandboxes, and come between these and `cli`.
FOUNDATION = (
    "system",
    "errors",
    "resources",
    "gateway",
    "policy",
    "compiler",
    "confinement",
    "images",
    "review",
    "profile",
)


def imported_parts(module: ast.Module) -> set[str]:
    """Imports inside functions and for type checking count too."""
    names = []
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would escape this check"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    parts = {name.split(".")[1] for name in names if name.startswith("liteshield.")}
    return {part if part in PARTS else "__init__" for part in parts}


def imports() -> dict[str, set[str]]:
    graph: dict[str, set[str]] = {part: set() for part in PARTS}
    for path, module in MODULES.items():
        part = path.parts[0].removesuffix(".py")
        graph[part] |= imported_parts(module) - {part}
    return graph


def test_no_parts_import_each_other():
    assert set(graphlib.TopologicalSorter(imports()).static_order()) == PARTS


def test_the_foundation_imports_only_downwards():
    graph = imports()
    upwards = [(part, other) for rank, part in enumerate(FOUNDATION) for other in graph[part] - {*FOUNDATION[:rank]}]
    assert upwards == []


def test_nothing_imports_the_commands():
    assert [part for part, imported in imports().items() if "cli" in imported] == []


def test_only_the_commands_print():
    printing = [
        f"{path}:{node.lineno}"
        for path, module in MODULES.items()
        for node in ast.walk(module)
        if path.parts[0] != "cli" and isinstance(node, ast.Name) and node.id == "print"
    ]
    assert printing == []
