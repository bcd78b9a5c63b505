"""From Python 3.14, an annotation is evaluated late, and sees every name that its class has bound."""

import ast
from pathlib import Path

import evenhand


def hidden_names(owner):
    bound = set()
    annotations = []
    for line in owner.body:
        if isinstance(line, ast.AnnAssign):
            annotations.append(line.annotation)
            if line.value is not None:
                bound.add(ast.unparse(line.target))
        elif isinstance(line, ast.Assign):
            bound.update(map(ast.unparse, line.targets))
        elif isinstance(line, ast.FunctionDef | ast.AsyncFunctionDef):
            bound.add(line.name)
            annotations.append(line.returns)
            annotations += [one.annotation for one in ast.walk(line.args) if isinstance(one, ast.arg)]
    used = {
        one.id for tree in filter(None, annotations) for one in ast.walk(tree) if isinstance(one, ast.Name)
    }
    return used & bound


def test_no_member_of_a_class_hides_a_type_that_the_class_names():
    hidden = [
        (file.name, node.name, name)
        for file in Path(evenhand.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ClassDef)
        for name in hidden_names(node)
    ]
    assert hidden == []
