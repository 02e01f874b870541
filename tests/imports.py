"""Fails if the modules of a crate import each other in a circle, or against their layers.

Each file is a module. A name that is only re-exported counts where it is defined. To name the
builder that gets a struct's derived setters is no import.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
Name = tuple[str, ...]

LAYERS = {
    "broker/src": "command fuzzing builder listener broker transport http console wire actions "
    "node stats faults backend limits clock model error",
    "rpc-server/src": "builder lambda server replier pipeline execution settlement admission "
    "intake observe queue delivery settings",
    "rpc-client/src": "builder client sweep testing typed job service stream virtual_queue call "
    "replies error",
    "rpc-core/src": "fuzzing runtime store postgres transport protocol contract",
    "cli/src": "send job describe call bench sweep echo doctor request delay client store "
    "result connect signals exit",
    "python/src": "broker server client request work aws logs task values errors runtime",
    "bench/load": "wake messages transfers calls bare sqs textbook figures",
    "tests/src": "wire prefixed faulty_store faulty bank",
}
"""Each crate, with its top modules from the highest down."""

INNER_LAYERS = {
    "broker/src": {
        "command": "config file system elasticmq identities declared values text options "
        "fault_table"
    },
}
"""The same for the modules inside one of those."""


def expand(tree: str) -> Iterator[Name]:
    """The paths of a `use` tree."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        paths = ",".join(group[1] + item for item in group[2].split(",") if item)
        tree = tree[: group.start()] + paths + tree[group.end() :]
    for path in tree.split(","):
        yield tuple(path.removesuffix("::self").split("::"))


class Crate:
    def __init__(self, folder: Path) -> None:
        self.code: dict[Name, str] = {}
        for file in folder.rglob("*.rs"):
            module = file.relative_to(folder).with_suffix("").parts
            if module[-1] != "tests" and not (module == ("main",) and (folder / "lib.rs").exists()):
                text = re.sub(r"//.*|#\[setters.*", "", file.read_text()).split("mod tests {")[0]
                self.code[module[:-1] if module[-1] in ("mod", "lib", "main") else module] = text
        self.re_exports = {
            (*module, path[-1]): path
            for module in self.code
            for path in self.uses(module, r"pub(?:\(\w+\))? use")
        }

    def uses(self, module: Name, keyword: str) -> Iterator[Name]:
        for tree in re.findall(rf"^\s*{keyword} ([^;]*);", self.code[module], re.MULTILINE):
            for path in expand(re.sub(r" as \w+|\s", "", tree)):
                yield from self.absolute(module, path)

    def absolute(self, module: Name, path: Name) -> Iterator[Name]:
        """The path from the crate's root, unless it leads to another crate."""
        if path[0] == "crate":
            yield path[1:]
        elif path[0] == "self":
            yield module + path[1:]
        elif path[0] == "super":
            rest = path[1:] if path[1:2] == ("super",) else ("self", *path[1:])
            yield from self.absolute(module[:-1], rest)
        elif (*module, path[0]) in self.code:
            yield module + path

    def home(self, path: Name) -> Name:
        """The module that defines what `path` names."""
        for end in range(len(path), 0, -1):
            if path[:end] in self.code:
                return path[:end]
            if path[:end] in self.re_exports:
                return self.home(self.re_exports[path[:end]])
        return ()

    def imports(self, module: Name) -> set[Name]:
        rest = re.sub(r"\buse [^;]*;|\(in [^)]*\)", "", self.code[module])
        inline = re.findall(r"\b(?:crate|super)(?:::\w+)+", rest)
        paths = [path for it in inline for path in self.absolute(module, tuple(it.split("::")))]
        return {self.home(path) for path in [*paths, *self.uses(module, "use")]} - {module}


def problems(folder: str, layers: list[str]) -> Iterator[str]:
    crate = Crate(ROOT / folder)
    graph = {module: crate.imports(module) for module in crate.code}
    # A circle can also run between two folders, through different files.
    for depth in range(1, max(map(len, graph)) + 1):
        folded: dict[Name, set[Name]] = {}
        for module, targets in graph.items():
            others = {target[:depth] for target in targets} - {module[:depth]}
            folded.setdefault(module[:depth], set()).update(others)
        try:
            TopologicalSorter(folded).prepare()
        except CycleError as error:
            yield "a circle: " + " <- ".join("::".join(it) or "crate" for it in error.args[1])
    yield from against_layers(graph, (), layers)
    for name, inner in INNER_LAYERS.get(folder, {}).items():
        yield from against_layers(graph, (name,), inner.split())


def against_layers(graph: dict[Name, set[Name]], parent: Name, layers: list[str]) -> Iterator[str]:
    depth = len(parent)
    layer = {it: it[depth] for it in graph if it[:depth] == parent and it != parent}
    if unlisted := sorted(set(layer.values()) - set(layers)):
        yield f"add {', '.join(unlisted)} to the layers in tests/imports.py"
        return
    for module in layer:
        for target in graph[module] & layer.keys():
            if layers.index(layer[target]) < layers.index(layer[module]):
                yield f"{'::'.join(module)} imports {'::'.join(target)}, of a higher layer"


if __name__ == "__main__":
    found = [f"{it}: {problem}" for it in LAYERS for problem in problems(it, LAYERS[it].split())]
    print("\n".join(found) or "imports: ok")
    sys.exit(bool(found))
