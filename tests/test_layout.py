import ast
from graphlib import TopologicalSorter
from pathlib import Path

import advkey

ROOT = Path(advkey.__file__).parent
# A package may import only from those after it.
LAYERS = """cli recipes stages reporting audit training attacks models manifests defenses transforms
    networks kernels data store jobs"""


def imports():
    """For each module, those of ours that it imports anywhere, even lazily or for types."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in ROOT.rglob("*.py*")
        if file.suffix != ".pyc"
    }
    found = {module: set() for module in files}
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "advkey":
                for alias in node.names:
                    whole = f"{node.module}.{alias.name}".removeprefix("advkey.")
                    found[module].add(whole if whole in files else whole.rpartition(".")[0])
    return found


def test_imports_point_down():
    rank = {layer: number for number, layer in enumerate(LAYERS.split())}
    assert set(rank) == {init.parent.name for init in ROOT.glob("*/__init__.py")}
    upward = [
        (module, other)
        for module, others in imports().items()
        for other in others
        if rank.get(other.split(".")[0], len(rank)) < rank.get(module.split(".")[0], len(rank))
        and not module.startswith("__")
    ]
    assert upward == []


def test_there_is_no_import_cycle():
    graph = imports()
    assert len(list(TopologicalSorter(graph).static_order())) >= len(graph) > 100
