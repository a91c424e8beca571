import ast
from pathlib import Path

import advkey

# A package may import only from those after it.
LAYERS = """cli recipes stages reporting attacks training search defenses transforms networks
    kernels data store jobs"""


def test_imports_point_down():
    rank = {layer: number for number, layer in enumerate(LAYERS.split())}
    upward = []
    for layer, own in rank.items():
        for file in (Path(advkey.__file__).parent / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "advkey":
                    names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                    upward += [(file.name, name) for name in names if rank.get(name, own) < own]
    assert upward == []
