"""Make small mechanical changes to a solution, such as a student might make by accident."""

import ast
import copy

OPERATORS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.MatMult: [ast.Mult],
    ast.BitOr: [ast.BitAnd],
    ast.Lt: [ast.Gt, ast.LtE],
    ast.LtE: [ast.Gt, ast.Lt],
    ast.Gt: [ast.Lt, ast.GtE],
    ast.GtE: [ast.Lt, ast.Gt],
    ast.Eq: [ast.NotEq],
    ast.In: [ast.NotIn],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
}
SWAPS = [
    ("sin", "cos"),
    ("exp", "log"),
    ("sum", "mean"),
    ("max", "min"),
    ("sqrt", "square"),
    ("zeros", "ones"),
    ("zeros_like", "ones_like"),
    ("value", "tangent"),
    ("forward", "reverse"),
    ("softplus", "sigmoid"),
    ("transpose_a", "transpose_b"),
    ("Mean", "Sum"),
]
COUNTERPART = dict(SWAPS) | {b: a for a, b in SWAPS}


def mutants(source):
    """Each different program that one change makes of `source`."""
    tree = ast.parse(source)
    found = {ast.unparse(tree): None}
    for path, scope in _places(tree, (), tree):
        for replacement in _replacements(_at(tree, path), scope):
            mutant = copy.deepcopy(tree)
            parent = _at(mutant, path[:-1])
            if isinstance(parent, list):
                parent[path[-1] : path[-1] + 1] = [replacement] if replacement else []
            else:
                setattr(parent, path[-1], replacement)
            found[ast.unparse(ast.fix_missing_locations(mutant))] = None
    return list(found)[1:]


def _at(node, path):
    for step in path:
        node = node[step] if isinstance(step, int) else getattr(node, step)
    return node


def _places(node, path, scope):
    """The path to every node, with the top-level function that it stands in."""
    if isinstance(node, ast.FunctionDef | ast.Lambda) and isinstance(scope, ast.Module):
        scope = node
    if isinstance(node, ast.AST):
        yield path, scope
    children = enumerate(node) if isinstance(node, list) else ast.iter_fields(node)
    for step, child in children:
        if isinstance(child, list | ast.AST):
            yield from _places(child, (*path, step), scope)


def _replacements(node, scope):
    match node:
        # An operator.
        case ast.operator() | ast.cmpop():
            yield from (other() for other in OPERATORS.get(type(node), ()))
        # A constant, which may be an axis.
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value) | float(value)):
            yield from map(ast.Constant, [value + 1, value - 1, 2 * value, 0 * value])
        case ast.Constant(str(value)):
            others = [COUNTERPART[value]] if value in COUNTERPART else []
            yield from map(ast.Constant, others + _neighbours(value, _strings(scope)))
        # A name.
        case ast.Name(name, ast.Load()):
            others = [COUNTERPART[name]] if name in COUNTERPART else []
            yield from map(ast.Name, others + _neighbours(name, _variables(scope)))
        case ast.Attribute(value, "T"):
            yield value
        case ast.Attribute(value, name, ast.Load()):
            others = [COUNTERPART[name]] if name in COUNTERPART else []
            if isinstance(value, ast.Name) and value.id in _variables(scope):
                others += _neighbours(name, _attributes(scope, value.id))
            yield from (ast.Attribute(value, other) for other in others)
        # A dropped term, sign, call, keyword argument or statement.
        case ast.BinOp(left, op, right):
            yield from [left, right, ast.BinOp(right, op, left)]
        case ast.UnaryOp(_, operand):
            yield operand
        case ast.Call(_, [first, *_]) if not isinstance(first, ast.Starred):
            yield first
        case ast.IfExp(_, body, orelse):
            yield from [body, orelse]
        case ast.keyword():
            yield None
        case ast.AugAssign(target, _, value):
            yield from [ast.Pass(), ast.Assign([target], value)]
        case ast.Assign() | ast.Expr():
            yield ast.Pass()


def _neighbours(item, items):
    """The items just before and after this one, which are the likeliest to be confused with it."""
    items = list(dict.fromkeys(items))
    if item not in items:
        return []
    position = items.index(item)
    return [items[position - 1], items[(position + 1) % len(items)]]


def _variables(scope):
    return [
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(scope)
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and type(node.ctx) is ast.Store)
    ]


def _attributes(scope, owner):
    nodes = [node for node in ast.walk(scope) if isinstance(node, ast.Attribute)]
    return [node.attr for node in nodes if ast.unparse(node.value) == owner]


def _strings(scope):
    values = [node.value for node in ast.walk(scope) if isinstance(node, ast.Constant)]
    return [value for value in values if isinstance(value, str)]


class EndlessLoop(Exception):
    pass


def with_loop_limit(source):
    """The program, and the names that it needs, with an error in place of an endless `while`."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.While):
            node.body.insert(0, ast.parse("count_iteration()").body[0])
    iterations = iter(range(30_000))

    def count_iteration():
        if next(iterations, None) is None:
            raise EndlessLoop

    return ast.unparse(tree), {"count_iteration": count_iteration}
