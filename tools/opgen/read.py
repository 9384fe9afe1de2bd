"""Reads one family's YAML, and refuses a mistake with its file, line and op."""

from pathlib import Path
from typing import NoReturn

import yaml

from opgen import formula
from opgen.model import Code, DeclarationError, Gradient, Op, SplitRule
from opgen.signature import parse_signature
from opgen.split import check_rule

_FLAGS = ("elementwise", "scratch", "can_fail", "collective")
_PER_OUTPUT = ("shape", "strides", "out_dtype", "present")
_KEYS = (
    *("op", "doc", "dtypes", "infer", "layout", "flops", "contiguous", "accepts", "unread"),
    *("reuse", "inplace", "view", "grad", "no_need_buffer", "split", "test", *_FLAGS, *_PER_OUTPUT),
)


class _Reader:
    """Reads one declaration. It works on YAML nodes, since those know their lines."""

    def __init__(self, path: str, node: yaml.Node) -> None:
        self.path = path
        entries = node.value if isinstance(node, yaml.MappingNode) else []
        names = [str(value.value).partition("(")[0] for key, value in entries if key.value == "op"]
        self.name = names[0] if names else "?"
        self.keys = self.mapping(node)
        if "op" not in self.keys:
            self.fail(node, "a declaration starts with the key 'op'")
        signature = self.code(self.keys["op"])
        try:
            self.op = parse_signature(signature.text)
        except ValueError as error:
            self.fail(self.keys["op"], str(error))
        self.op.path, self.op.line = path, signature.line

    def fail(self, node: yaml.Node, message: str) -> NoReturn:
        raise DeclarationError(f"{self.path}:{node.start_mark.line + 1}: {self.name}: {message}")

    def mapping(self, node: yaml.Node) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            self.fail(node, "expected a map")
        entries: dict[str, yaml.Node] = {}
        for key, value in node.value:
            if self.code(key).text in entries:
                self.fail(key, f"the key '{key.value}' is given twice")
            entries[key.value] = value
        return entries

    def code(self, node: yaml.Node) -> Code:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            self.fail(node, "expected text; quote an expression that holds braces or ': '")
        return Code(node.value.strip(), node.start_mark.line + 1)

    def codes(self, node: yaml.Node) -> list[Code]:
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [self.code(item) for item in items]

    def known(self, node: yaml.Node, name: str, names: list[str], what: str) -> str:
        if name not in names:
            self.fail(node, f"'{name}' is not one of its {what} ({', '.join(names)})")
        return name

    def tensor(self, node: yaml.Node, name: str) -> str:
        return self.known(node, name, self.op.tensor_names, "tensor arguments")

    def tensors(self, node: yaml.Node | None) -> list[str]:
        return [self.tensor(node, code.text) for code in self.codes(node)] if node else []

    def by_output(self, node: yaml.Node) -> dict[str, yaml.Node]:
        entries = self.mapping(node).items()
        return {self.known(v, k, self.op.outputs, "outputs"): v for k, v in entries}

    def read(self) -> Op:
        op, keys = self.op, self.keys
        for key, value in keys.items():
            self.known(value, key, list(_KEYS), "keys")
            if key in _FLAGS and self.code(value).text not in ("true", "false"):
                self.fail(value, f"{key} is true or false")
        op.flags = {flag for flag in _FLAGS if flag in keys and keys[flag].value == "true"}
        op.doc = " ".join(self.code(keys["doc"]).text.split()) if "doc" in keys else ""
        op.dtypes, op.layout, op.flops = (
            self.code(keys[key]) if key in keys else None for key in ("dtypes", "layout", "flops")
        )
        op.infer = self.codes(keys["infer"]) if "infer" in keys else []
        for key in _PER_OUTPUT:
            op.per_output[key] = self.per_output(keys[key]) if key in keys else {}
        self.read_layouts()
        self.read_memory()
        self.read_gradients()
        if node := keys.get("split"):
            rules = node.value if isinstance(node, yaml.SequenceNode) else [node]
            op.split = [self.split_rule(rule) for rule in rules]
        return op

    def per_output(self, node: yaml.Node) -> dict[str, Code]:
        if isinstance(node, yaml.MappingNode):
            return {name: self.code(value) for name, value in self.by_output(node).items()}
        return dict.fromkeys(self.op.outputs, self.code(node))

    def read_layouts(self) -> None:
        op, keys = self.op, self.keys
        for name in self.tensors(keys.get("contiguous")):
            op.accepts[name] = Code(f"{name}.is_contiguous()", keys["contiguous"].start_mark.line)
        if "accepts" in keys:
            for name, node in self.mapping(keys["accepts"]).items():
                op.accepts[self.tensor(node, name)] = self.code(node)
        if not op.dtypes and not op.tensors and all(a.type != "DType" for a in op.attrs):
            self.fail(keys["op"], "it has no tensor and no DType argument, so it needs 'dtypes'")
        if "view" in keys:
            op.view = True
            if self.tensors(keys["view"]) != op.tensor_names or len(op.tensors) != 1:
                self.fail(keys["view"], "a view has one tensor argument, which 'view' names")
            if not op.layout or len(op.outputs) != 1:
                self.fail(keys["view"], "a view has one output, and gives it by 'layout'")
            for key in ("reuse", "inplace"):
                if key in keys:
                    self.fail(keys[key], f"a view has no kernel, so it cannot have '{key}'")
        elif "elementwise" not in op.flags:
            for output in op.outputs:
                if output not in op.per_output["shape"]:
                    self.fail(keys["op"], f"the output {output} has no 'shape'")

    def read_memory(self) -> None:
        op, keys = self.op, self.keys
        op.unread = self.tensors(keys.get("unread"))
        if "reuse" in keys:
            op.reuse = {k: self.tensors(v) for k, v in self.by_output(keys["reuse"]).items()}
        op.inplace = self.tensors(keys.get("inplace"))
        if op.inplace and len(set(op.inplace)) != len(op.outputs):
            self.fail(keys["inplace"], "'inplace' names a different tensor for each output")
        if any(tensor.is_list and tensor.name in op.inplace for tensor in op.tensors):
            self.fail(keys["inplace"], "an in-place form cannot write to a list")

    def split_rule(self, node: yaml.Node) -> SplitRule:
        keys = self.mapping(node) if isinstance(node, yaml.MappingNode) else {"axes": node}
        for key, value in keys.items():
            self.known(value, key, ["axes", "when", "starts", "shape"], "split's keys")
        if "axes" not in keys:
            self.fail(node, "a rule of 'split' needs 'axes'")
        starts = self.mapping(keys["starts"]) if "starts" in keys else {}
        rule = SplitRule(
            self.code(keys["axes"]),
            self.code(keys["when"]) if "when" in keys else None,
            {axis: self.code(attr).text for axis, attr in starts.items()},
            self.code(keys["shape"]).text if "shape" in keys else "",
        )
        try:
            check_rule(self.op, rule)
        except ValueError as error:
            self.fail(node, str(error))
        return rule

    def read_gradients(self) -> None:
        op, node = self.op, self.keys.get("grad")
        gradients: list[Gradient] = []
        if node is not None and node.value == "none":
            op.gradients = None
        elif node is not None:
            for key, value in self.mapping(node).items():
                gradients.append(self.gradient(key, value, gradients))
            op.gradients = gradients
        stated = self.keys.get("no_need_buffer")
        for name in self.tensors(stated):
            for gradient in gradients:
                if stated and name in gradient.data:
                    self.fail(
                        stated,
                        f"no_need_buffer lists {name}, but the gradient of "
                        f"{', '.join(gradient.targets)} reads its data",
                    )

    def gradient(self, key: str, node: yaml.Node, earlier: list[Gradient]) -> Gradient:
        op, code = self.op, self.code(node)
        targets = [self.tensor(node, name.strip()) for name in key.split(",")]
        if any(target in other.targets for target in targets for other in earlier):
            self.fail(node, f"the gradient of {key} is given twice")
        if any(argument.name == "grad" for argument in op.arguments):
            self.fail(node, "an op with gradients cannot have an argument named grad")
        for name in formula.needs_asked(code.text):
            self.tensor(node, name)
        mentions = formula.data_mentions(code.text)
        if "total" in mentions and len(targets) > 1:
            self.fail(node, "'total' belongs to one argument, and this formula has several")
        return Gradient(targets, code, set(mentions) & {*op.tensor_names, *op.outputs})


def read_family(path: Path) -> list[Op]:
    shown = f"{path.resolve().parent.name}/{path.name}"
    try:
        root = yaml.compose(path.read_text(encoding="utf-8"), Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DeclarationError(f"{shown}:{line}: this is not valid YAML: {error.problem}") from None
    if not isinstance(root, yaml.SequenceNode):
        raise DeclarationError(f"{shown}:1: expected a list of declarations")
    return [_Reader(shown, node).read() for node in root.value]


def read_families(folder: Path) -> dict[str, list[Op]]:
    families = {path.stem: read_family(path) for path in sorted(folder.glob("*.yaml"))}
    seen: dict[str, Op] = {}
    for ops in families.values():
        for op in ops:
            if (first := seen.setdefault(op.name, op)) is not op:
                raise DeclarationError(
                    f"{op.path}:{op.line}: {op.name}: declared already at {first.path}:{first.line}"
                )
    return families
