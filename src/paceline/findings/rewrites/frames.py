"""Faster forms of lines that look values up in a DataFrame, or compute something from it."""

import ast
import re

from paceline.findings.rewrites.syntax import ONCE, expression, parse_line, rewritten

_BY_POSITION = ("iloc", "iat")
_BY_LABEL = ("loc", "at")
_NOT_REPEATABLE = ("sample", "pop", "insert", "update")
"""These methods give another result each time, or change the table."""
_WINDOW_STATISTICS = ("mean", "sum", "min", "max", "std", "var")
_NAN_NOTE = "# Unlike pandas, NumPy does not skip NaN."
GENERAL_FORM = [
    "# This line has no exact rewrite. As an example of the idea:",
    f"self.column = table[name].to_numpy(){ONCE}",
    "value = self.column[t]  # Compute rolling figures and filters once too, as more columns.",
]


def faster_form(source: str, tables: dict[str, str]) -> list[str]:
    """Return the lines to run once, followed by the line to use in place of `source`.

    `tables` has the class of each DataFrame and Series in the line that is never replaced.
    """
    statement = parse_line(source)
    assigned = ast.unparse(statement.value) if isinstance(statement, ast.Assign) else ""
    hoister = _Hoister(tables, assigned)
    line = rewritten(source, hoister.replace)
    if line is None:
        return GENERAL_FORM
    definitions = [f"{name} = {value}{ONCE}" for value, name in hoister.names.items()]
    # An array is indexed by position, which gives the same rows only if the labels count from 0.
    checks = [
        f"assert list({table}.index) == list(range(len({table}))){ONCE}"
        for table in hoister.read_by_label
    ]
    return [*definitions, *checks, *([_NAN_NOTE] if hoister.has_window else []), line]


class _Hoister:
    """Replaces uses of a table with attributes of `self` that are computed once."""

    def __init__(self, tables: dict[str, str], assigned: str) -> None:
        """`assigned` is the right-hand side of the line, if that is an assignment."""
        self._tables = tables
        self._assigned = assigned
        self.names: dict[str, str] = {}
        """The attribute that is to hold each expression."""
        self.read_by_label: list[str] = []
        self.has_window = False

    def replace(self, node: ast.expr) -> ast.expr | None:
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            return None
        lookup = _without_conversion(node)
        if lookup is not None:
            return self._lookup(lookup, gives_array=True) or self._constant(node)
        return self._window(node) or self._lookup(node, gives_array=False) or self._constant(node)

    def _window(self, node: ast.expr) -> ast.expr | None:
        """Rewrite a statistic of a slice of one column, such as `column.iloc[t - 5 : t].mean()`."""
        if not isinstance(node, ast.Call) or node.args or node.keywords:
            return None
        method = node.func
        if not isinstance(method, ast.Attribute) or method.attr not in _WINDOW_STATISTICS:
            return None
        window = method.value
        if not isinstance(window, ast.Subscript) or not isinstance(window.slice, ast.Slice):
            return None
        column = window.value
        if isinstance(column, ast.Attribute) and _indexer(window):
            column = column.value
        is_column = self._is_fixed(column) and self._is_series(column)
        array = self._lookup(window, gives_array=True) if is_column else None
        if array is None:
            return None
        self.has_window = True
        arguments = "ddof=1" if method.attr in ("std", "var") else ""  # This is pandas' default.
        return expression(f"{{}}.{method.attr}({arguments})", array)

    def _lookup(self, node: ast.expr, gives_array: bool) -> ast.expr | None:
        """Rewrite `table.iloc[row][column]`, `table.loc[row, column]` and their like."""
        is_assigned = ast.unparse(node) == self._assigned
        column: ast.expr | None = None
        if isinstance(node, ast.Subscript) and _is_column(node) and _indexer(node.value):
            column = node.slice
            node = node.value
        if not isinstance(node, ast.Subscript) or not isinstance(node.ctx, ast.Load):
            return None
        indexer, row = _indexer(node), node.slice
        table = node.value
        if indexer and isinstance(table, ast.Attribute):
            table = table.value
        if not self._is_fixed(table) or not (
            indexer or (_is_column(table) and not _is_column(node))
        ):
            return None
        if indexer in _BY_LABEL and isinstance(row, ast.Tuple) and len(row.elts) == 2:
            row, column = row.elts
        if column is not None:
            table = ast.Subscript(table, column, ast.Load())
        if not self._is_fixed(table) or isinstance(row, ast.Compare):
            return None
        is_by_label = indexer in _BY_LABEL or (not indexer and not isinstance(row, ast.Slice))
        if isinstance(row, ast.Slice):
            if not gives_array:  # What follows may need a Series.
                return None
            if is_by_label and row.upper is not None:  # A slice of labels includes its end.
                row = ast.Slice(row.lower, expression("{} + 1", row.upper), row.step)
        is_one_value = self._is_series(table) or isinstance(row, ast.Tuple)
        if not gives_array and not is_one_value and (is_by_label or not is_assigned):
            return None  # It may be several rows, or one that is used as a Series.
        if is_by_label and ast.unparse(table) not in self.read_by_label:
            self.read_by_label.append(ast.unparse(table))
        conversion = "to_numpy()" if gives_array or is_one_value else "to_dict('records')"
        suffix = "array" if gives_array or is_one_value else "rows"
        name = self._name_for(f"{ast.unparse(table)}.{conversion}", table, suffix)
        return ast.Subscript(expression(name), row, ast.Load())

    def _constant(self, node: ast.expr) -> ast.expr | None:
        """Rewrite a computation from a whole table, such as `self.table.describe()`."""
        is_computed = isinstance(node, ast.Call) or _without_conversion(node) is not None
        if not is_computed or not self._is_fixed(node):
            return None
        return expression(self._name_for(ast.unparse(node), node, "result"))

    def _is_fixed(self, node: ast.expr) -> bool:
        """Whether an expression depends only on constants and on one of the tables."""
        if isinstance(node, ast.Attribute):
            return ast.unparse(node) in self._tables or self._is_fixed(node.value)
        if isinstance(node, ast.Subscript):
            return _is_column(node) and self._is_fixed(node.value)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
            is_in_place = any(keyword.arg == "inplace" for keyword in node.keywords)
            is_repeatable = node.func.attr not in _NOT_REPEATABLE and not is_in_place
            is_constant = all(isinstance(argument, ast.Constant) for argument in arguments)
            return is_constant and is_repeatable and self._is_fixed(node.func.value)
        return False

    def _is_series(self, node: ast.expr) -> bool:
        """Whether a fixed expression is one column, or something that is computed from one."""
        if ast.unparse(node) in self._tables:
            return self._tables[ast.unparse(node)] == "Series"
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            return self._is_series(node.func.value)
        if isinstance(node, ast.Subscript):
            return isinstance(node.slice, ast.Constant)
        return isinstance(node, ast.Attribute)  # This is a column's name, as in `table.close`.

    def _name_for(self, value: str, node: ast.expr, suffix: str) -> str:
        words = re.findall(r"[a-z][a-z0-9]*", ast.unparse(node).removeprefix("self.").lower())
        name = "self." + "_".join([*words[:4], suffix])
        while value not in self.names and name in self.names.values():
            name += "_"
        return self.names.setdefault(value, name)


def _without_conversion(node: ast.expr) -> ast.expr | None:
    """For `x.values` or `x.to_numpy()`, return x."""
    if isinstance(node, ast.Attribute) and node.attr == "values":
        return node.value
    is_plain_call = isinstance(node, ast.Call) and not node.args and not node.keywords
    function = node.func if isinstance(node, ast.Call) and is_plain_call else None
    if isinstance(function, ast.Attribute) and function.attr == "to_numpy":
        return function.value
    return None


def _indexer(node: ast.expr) -> str:
    """For `x.iloc[...]` and its like, return that attribute's name."""
    attribute = node.value if isinstance(node, ast.Subscript) else None
    name = attribute.attr if isinstance(attribute, ast.Attribute) else ""
    return name if name in _BY_POSITION + _BY_LABEL else ""


def _is_column(node: ast.expr) -> bool:
    """Whether it is `x["name"]` or `x[["first", "second"]]`."""
    if not isinstance(node, ast.Subscript) or _indexer(node):
        return False
    keys = node.slice.elts if isinstance(node.slice, ast.List) else [node.slice]
    return all(isinstance(key, ast.Constant) and isinstance(key.value, str) for key in keys)
