"""What a declaration says, once it has been read and checked."""

from dataclasses import dataclass, field


class DeclarationError(Exception):
    """A mistake in a declaration. The message starts with its file, line and op."""


@dataclass(frozen=True)
class ArgType:
    enum: str  # the ArgType enumerator
    cpp: str  # in the C++ API
    python: str


TYPES = {
    "Tensor": ArgType("Tensor", "Tensor", "Tensor | float"),
    "Tensor?": ArgType("OptionalTensor", "Tensor", "Tensor | float | None"),
    "list[Tensor]": ArgType("TensorList", "std::vector<Tensor>", "Sequence[Tensor]"),
    "bool": ArgType("Bool", "bool", "bool"),
    "int": ArgType("Int", "int64_t", "int"),
    "Dim": ArgType("Dim", "int64_t", "int"),
    "list[int]": ArgType("IntList", "Dims", "Sequence[int]"),
    "list[Dim]": ArgType("DimList", "Dims", "Sequence[int]"),
    "DType": ArgType("DType", "DType", "_C.dtype"),
    "float": ArgType("Float", "double", "float"),
    "Scalar": ArgType("Scalar", "Scalar", "float"),
    "Random": ArgType("Random", "Random", "_C.Random | None"),
}


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    default: str | None = None  # as a C++ expression

    @property
    def is_tensor(self) -> bool:
        return "Tensor" in self.type

    @property
    def is_list(self) -> bool:
        return self.type == "list[Tensor]"

    @property
    def cpp(self) -> str:
        return TYPES[self.type].cpp


@dataclass(frozen=True)
class Code:
    """C++ from a declaration, and the line that compiler errors should name."""

    text: str
    line: int


@dataclass(frozen=True)
class Gradient:
    targets: list[str]
    formula: Code
    data: set[str]  # the inputs and outputs whose data the formula reads


@dataclass(frozen=True)
class SplitRule:
    axes: Code
    when: Code | None = None
    starts: dict[str, str] = field(default_factory=dict)  # by axis, the attribute that follows it
    shape: str = ""


@dataclass
class Op:
    name: str
    signature: str
    arguments: list[Argument]
    outputs: list[str]
    path: str = ""
    line: int = 0
    doc: str = ""
    flags: set[str] = field(default_factory=set)
    dtypes: Code | None = None
    infer: list[Code] = field(default_factory=list)
    layout: Code | None = None
    flops: Code | None = None
    per_output: dict[str, dict[str, Code]] = field(default_factory=dict)
    accepts: dict[str, Code] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    reuse: dict[str, list[str]] = field(default_factory=dict)
    inplace: list[str] = field(default_factory=list)
    view: bool = False
    split: list[SplitRule] = field(default_factory=list)  # the first whose `when` holds applies
    gradients: list[Gradient] | None = field(default_factory=list)  # None: never requires grad

    @property
    def tensors(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.is_tensor]

    @property
    def attrs(self) -> list[Argument]:
        return [argument for argument in self.arguments if not argument.is_tensor]

    @property
    def tensor_names(self) -> list[str]:
        return [argument.name for argument in self.tensors]

    @property
    def forms(self) -> list[str]:
        return [self.name, f"{self.name}_"] if self.inplace else [self.name]
