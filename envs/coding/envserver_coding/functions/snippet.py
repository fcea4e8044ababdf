"""What can be learned about a piece of a task's Python without running it."""

import ast
import builtins
import copy
import functools
import warnings
from collections.abc import Collection, Iterable, Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom


class Snippet:
    """Python source and its syntax tree. Raises `SyntaxError` if it would not compile."""

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            # Public data sets are full of invalid escapes, which are not the user's to fix.
            with warnings.catch_warnings(action="ignore"):
                # Parsing alone accepts a `return` outside a function.
                compile(source, "<task>", "exec", dont_inherit=True)
                self._tree = ast.parse(source)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "too deeply nested") from error

    def functions(self) -> dict[str, Function]:
        """The top-level functions, in order."""
        return {node.name: node for node in self._tree.body if isinstance(node, Function)}

    def definitions(self) -> dict[str, Definition]:
        """The top-level functions and classes, in order."""
        return {node.name: node for node in self._tree.body if isinstance(node, Definition)}

    def used_names(self) -> set[str]:
        """Every name that is read anywhere."""
        return _used_names(self._nodes)

    def called_names(self) -> set[str]:
        """Every name that is called anywhere."""
        return _used_names(node.func for node in self._nodes if isinstance(node, ast.Call))

    def top_level_names(self) -> set[str]:
        """Those that its top-level statements define, assign or import."""
        return set().union(*map(_names_bound_by, self._tree.body))

    def own_names(self) -> list[str]:
        """The same without those that it imports, in order."""
        own = (node for node in self._tree.body if not isinstance(node, Import))
        return list(dict.fromkeys(name for node in own for name in sorted(_names_bound_by(node))))

    def required_modules(self) -> set[str]:
        """The top-level packages that it imports, except where it can do without them."""
        return set(_required_modules(self._tree.body))

    def imported_modules(self) -> set[str]:
        """The top-level packages that it imports anywhere."""
        imports = (each for each in self._nodes if isinstance(each, ast.Import | ast.ImportFrom))
        return set(_required_modules(imports))

    def bound_names(self) -> set[str]:
        """Every name that is defined, assigned or imported anywhere."""
        names = set()
        for node in self._nodes:
            match node:
                case ast.Name(ctx=ast.Store()):
                    names.add(node.id)
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    names.add(node.name)
                case ast.arg():
                    names.add(node.arg)
                case ast.alias():
                    names.add(_imported_name(node))
                case ast.ExceptHandler(name=str(name)):
                    names.add(name)
        return names

    def names_from(self, module: str) -> set[str]:
        """Every name that is imported from `module`, or read as its attribute."""
        names = set()
        for node in self._nodes:
            match node:
                case ast.ImportFrom() if node.module == module:
                    names |= {alias.name for alias in node.names} - {"*"}
                case ast.Attribute(value=ast.Name(id=owner)) if owner == module:
                    names.add(node.attr)
        return names

    def imports_of(self, names: Collection[str]) -> list[str]:
        """The top-level import statements, cut down to those of `names`."""
        statements = []
        for node in self._tree.body:
            if isinstance(node, Import):
                kept = copy.copy(node)
                kept.names = [alias for alias in node.names if _imported_name(alias) in names]
                if kept.names:
                    statements.append(ast.unparse(kept))
        return statements

    def providing(self, names: Collection[str], without: Collection[str] = ()) -> str:
        """The top-level statements that bind these names, with those that they need in turn."""
        wanted, kept = set(names).difference(without), set[ast.stmt]()
        bound = {node: _names_bound_by(node) for node in self._tree.body}
        while new := {node for node in bound if bound[node] & wanted} - kept:
            kept |= new
            wanted |= _used_names(part for node in new for part in ast.walk(node)) - set(without)
        is_incomplete = bool(without_builtins(wanted.difference(*bound.values())))
        return "\n".join(
            ast.unparse(node)
            for node in bound
            if node in kept or (is_incomplete and "*" in bound[node])
        )

    def without_functions(self) -> str:
        return self._without(node for node in self._tree.body if isinstance(node, Function))

    def without_main_block(self) -> str:
        """As a module that is imported runs."""
        return self._without(node for node in self._tree.body if _is_main_block(node))

    def stubs(
        self,
        names: Collection[str],
        *,
        with_records: bool = False,
        without: Collection[str] = (),
        only_methods: Collection[str] | None = None,
    ) -> str:
        """The signatures of these definitions and the imports they need, with nothing of a body.

        `with_records` gives in full the classes that only hold fields, such as a tree's node,
        unless they are all that is asked for.
        """
        defined = self.definitions()
        records = {name for name, node in defined.items() if with_records and _is_record(node)}
        if records.issuperset(names):
            records.clear()
        stubs = [
            node if name in records else _stub(node, only_methods)
            for name, node in defined.items()
            if (name in names or name in records) and name not in without
        ]
        used = _used_names(node for stub in stubs for node in ast.walk(stub))
        imports = "\n".join(self.imports_of(used))
        return "\n\n".join(f"{part}\n" for part in [imports, *map(ast.unparse, stubs)] if part)

    @functools.cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self._tree))

    def _without(self, statements: Iterable[ast.stmt]) -> str:
        lines = self.source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        for node in reversed(list(statements)):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            end = node.end_lineno or first
            del lines[first - 1 : end + (lines[end : end + 1] == [""])]
        return "\n".join(lines).rstrip() + "\n"


# A row's code is asked about by its format, and again for its libraries.
snippet_of = functools.lru_cache(maxsize=8)(Snippet)


def parsed(source: str) -> Snippet | None:
    """None if it is not Python."""
    try:
        return snippet_of(source)
    except SyntaxError:
        return None


def without_builtins(names: Iterable[str]) -> set[str]:
    """The names that Python itself does not provide."""
    return {name for name in names if not hasattr(builtins, name)}


def _used_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = (node for node in nodes if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def _imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _names_bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, Definition):
        return {statement.name}
    if isinstance(statement, Import):
        return set(map(_imported_name, statement.names))
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return set()
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return {node.id for each in targets for node in ast.walk(each) if isinstance(node, ast.Name)}


def _is_main_block(node: ast.AST) -> bool:
    match node:
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()]), orelse=[]):
            return True
    return False


def _required_modules(statements: Iterable[ast.AST]) -> Iterator[str]:
    for node in statements:
        match node:
            case ast.Import():
                yield from (alias.name.partition(".")[0] for alias in node.names)
            case ast.ImportFrom(module=str(module), level=0):
                yield module.partition(".")[0]
            case ast.Try() if any(map(_catches_import_error, node.handlers)):
                pass
            case ast.If(test=ast.Name(id="TYPE_CHECKING")):
                pass
            case _ if not (isinstance(node, ast.expr) or _is_main_block(node)):
                yield from _required_modules(ast.iter_child_nodes(node))


def _catches_import_error(handler: ast.ExceptHandler) -> bool:
    caught = _used_names(ast.walk(handler.type)) if handler.type else {"ImportError"}
    return not caught.isdisjoint({"ImportError", "ModuleNotFoundError"})


def _is_record(node: Definition) -> bool:
    """A class with at most a constructor, which only stores values."""
    methods = [each for each in node.body if isinstance(each, Function)]
    is_plain = all(each.name == "__init__" for each in methods) and not any(
        isinstance(part, ast.Call | ast.For | ast.While | ast.BinOp | ast.comprehension)
        for each in methods
        for part in ast.walk(each)
    )
    return isinstance(node, ast.ClassDef) and is_plain


def _stub(node: Definition, only_methods: Collection[str] | None = None) -> Definition:
    stub = copy.copy(node)
    stub.decorator_list = []
    stub.body = ast.parse("raise NotImplementedError").body
    if isinstance(node, ast.ClassDef):
        methods = [each for each in node.body if isinstance(each, Function)]
        public = [each for each in methods if each.name[0] != "_" or each.name.endswith("__")]
        shown = [each for each in public if only_methods is None or each.name in only_methods]
        stub.body = [*map(_method_stub, shown)] or [ast.Pass()]
    return stub


def _method_stub(method: Function) -> Definition:
    stub = _stub(method)
    # These say how it is called. Any other is a part of the solution.
    kinds = ("staticmethod", "classmethod", "property", ".setter")
    stub.decorator_list = [e for e in method.decorator_list if ast.unparse(e).endswith(kinds)]
    return stub
