"""A syntax tree without what its code raises or prints, since no wording can change a number."""

import ast

_SPEAKERS = {"print", "notify", "warn"}


def silenced(tree: ast.Module) -> ast.Module:
    """The same tree, changed in place. Where code raises or prints stays in it."""
    return _Silencer().visit(tree)


class _Silencer(ast.NodeTransformer):
    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise()

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.Assert(node.test)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if _callee(node.value) in _SPEAKERS else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        only_words = _callee(node) in _SPEAKERS or _callee(node).endswith("Error")
        return ast.Call(node.func, [], []) if only_words else self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Also blank the texts of the variables from which a message is put together, and which nothing else reads."""
        before = _read(node)
        self.generic_visit(node)
        shared = {name for part in ast.walk(node) if isinstance(part, ast.Global | ast.Nonlocal) for name in part.names}
        for_messages = before - _read(node) - shared
        for statement in (part for part in ast.walk(node) if isinstance(part, ast.Assign | ast.AugAssign)):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            if all(isinstance(target, ast.Name) and target.id in for_messages for target in targets):
                statement.value = _without_words(statement.value)
        return node


def _without_words(value: ast.expr) -> ast.expr:
    if isinstance(value, ast.IfExp):
        return ast.IfExp(value.test, _without_words(value.body), _without_words(value.orelse))
    return ast.Constant("") if isinstance(value, ast.JoinedStr | ast.Constant) else value


def _read(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)}


def _callee(node: ast.AST) -> str:
    """The last name of what a call calls."""
    function = getattr(node, "func", None)
    return getattr(function, "id", "") or getattr(function, "attr", "")
