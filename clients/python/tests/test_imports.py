"""The package's modules import each other in one direction only."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sessiondb

ADAPTERS = "sessiondb.adk", "sessiondb.langgraph", "sessiondb.openai_agents"


def import_graph(package_folder):
    """Maps each module of a package to the modules of that package that it imports.

    It reads the source and the stubs, so imports in functions and under `TYPE_CHECKING` count too.
    """
    paths = {}
    for path in [*package_folder.rglob("*.py"), *package_folder.rglob("*.pyi")]:
        parts = path.relative_to(package_folder.parent).with_suffix("").parts
        paths[".".join(parts).removesuffix(".__init__")] = path

    graph = {}
    for module, path in paths.items():
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        imported = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    submodule = f"{source}.{alias.name}"
                    imported.add(submodule if submodule in paths else source)
        graph[module] = imported & paths.keys()
    return graph


def adapter_of(module):
    return next((adapter for adapter in ADAPTERS if f"{module}.".startswith(f"{adapter}.")), None)


@pytest.fixture(scope="module")
def graph():
    return import_graph(Path(sessiondb.__file__).parent)


def test_no_modules_import_each_other_in_a_circle(graph):
    assert "sessiondb._operations" in graph["sessiondb.store"]
    TopologicalSorter(graph).prepare()  # Raises an error that lists the modules of a circle.


def test_an_adapter_is_imported_only_by_its_own_modules(graph):
    for module, imported in graph.items():
        for other in imported:
            assert adapter_of(other) in (None, adapter_of(module)), f"{module} imports {other}"


@pytest.mark.parametrize(
    "source",
    [
        "from . import first",
        "import package.first",
        "def function():\n    from .first import name",
        "if TYPE_CHECKING:\n    from package.first import name",
    ],
)
def test_a_circle_is_found_however_its_import_is_written(source, tmp_path):
    folder = tmp_path / "package"
    folder.mkdir()
    (folder / "first.py").write_text("from . import second")
    (folder / "second.py").write_text(source)
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(folder)).prepare()
