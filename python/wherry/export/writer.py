"""Exports a model or its adapter as GGUF, with a Modelfile beside it."""

import contextlib
import dataclasses
import os
from pathlib import Path

import gguf

import wherry
from wherry._io.files import replacing
from wherry.export.adapter import Update, adapter_tensors, read_updates
from wherry.export.architecture import add_architecture, exact_context
from wherry.export.chat import added_start, for_llama_cpp
from wherry.export.file import Outgoing, write_file
from wherry.export.modelfile import HEADER, modelfile_text
from wherry.export.rounding import Survival
from wherry.export.tensors import QUANTIZATIONS, Stored, outgoing_tensors
from wherry.export.vocabulary import add_vocabulary, model_name
from wherry.generation.sampling import Sampling
from wherry.models import LanguageModel
from wherry.models.adapter_files import CONFIG, read_notes
from wherry.models.families import FAMILIES
from wherry.models.gguf import ollama
from wherry.models.gguf.names import description_of
from wherry.models.loading import outline, settle, stored_names
from wherry.models.matching import source_of
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer

Name = str | os.PathLike[str]

_TEMPLATE_HEADER = "{# Written by wherry export. #}\n"


@dataclasses.dataclass
class Exported:
    file: Path
    modelfile: Path
    #: Set where llama.cpp must be given fewer positions than the model has, to compute it rightly.
    context: int | None = None
    #: For an adapter: the GGUF file that it goes on, and what that file may have otherwise.
    base: Path | None = None
    temperature: float | None = None
    template: Path | None = None
    written: list[Path] = dataclasses.field(default_factory=list)
    survival: Survival = dataclasses.field(default_factory=Survival)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def llama_cpp_flags(self) -> list[str]:
        """What `llama-cli` or `llama-server` needs to run it."""
        flags = {
            "-m": self.base or self.file,
            "--lora": self.base and self.file,
            "--chat-template-file": self.template,
            "--temp": self.temperature,
            "-c": self.context,
        }
        return [str(word) for pair in flags.items() if pair[1] is not None for word in pair]


def _check_replaceable(path: Path, start: bytes, what: str, source: Source) -> None:
    if not path.exists():
        return
    if source.gguf and any(file.exists() and path.samefile(file) for file in source.gguf.files):
        raise FileExistsError(f"{path} is the model's own file. Export to another name.")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) in (start, b""):
                return
    raise FileExistsError(f"{path} exists and is not {what}. Move it, or export somewhere else.")


def _outline(source: Source) -> LanguageModel:
    settle(source)
    model = outline(source, dtype="auto")
    description_of(model.config)
    if model.config.head.kind != "generate":
        raise ValueError(f"cannot export a model with a head to {model.config.head.kind} with")
    return model


def _add_sampling(writer: gguf.GGUFWriter, sampling: Sampling) -> None:
    """llama.cpp's own defaults differ from transformers', so the model's are all spelled out."""
    writer.add_sampling_temp(sampling.temperature)
    writer.add_sampling_top_k(int(sampling.top_k))
    writer.add_sampling_top_p(sampling.top_p)
    writer.add_sampling_min_p(0.0)
    writer.add_sampling_penalty_repeat(sampling.repetition_penalty)


def _open_base(name: Name, model: LanguageModel, stack: contextlib.ExitStack) -> Stored:
    base = FAMILIES[model.config.family].build(model.config, wherry.float32)
    base.source = source = Source(name)
    if source.download_bytes:
        raise FileNotFoundError("its weights are not on this machine")
    return Stored(stack.enter_context(contextlib.closing(source.open())), stored_names(base))


def _write_model(
    path: Path,
    model: LanguageModel,
    tokenizer: Tokenizer,
    updates: dict[str, Update],
    quantize: str | None,
    base_name: Name | None,
    result: Exported,
) -> None:
    config, source = model.config, source_of(model)
    description = description_of(config)
    writer = gguf.GGUFWriter(None, description.architecture)
    writer.add_name(model_name(tokenizer, Path(source.adapter or source.name).name))
    tables = add_architecture(writer, config)
    add_vocabulary(writer, tokenizer, config.vocab_size, description.tokenizer)
    _add_sampling(writer, Sampling.of(tokenizer.settings.generation))
    if start := added_start(tokenizer):
        result.notes.append(
            f"llama.cpp and Ollama begin a chat with {start!r}, which this model's template does "
            "not write, so some answers may differ from wherry's"
        )
    with contextlib.ExitStack() as stack:
        stored = Stored(stack.enter_context(contextlib.closing(source.open())), stored_names(model))
        base = stored if updates else None
        if base is None and base_name is not None:
            try:
                base = _open_base(base_name, model, stack)
            except (OSError, ValueError) as error:
                result.notes.append(
                    f"what rounding costs was not measured against the base: {error}"
                )
        tensors = [*outgoing_tensors(config, stored, updates, quantize, base, result.survival)]
        tensors += [Outgoing.of(name, wherry.tensor(values)) for name, values in tables.items()]
        write_file(writer, tensors, path)
    result.written.append(path)


def _write_text(path: Path, text: str, result: Exported) -> None:
    with replacing(path) as out:
        out.write(text.encode())
    result.written.append(path)


def _export_merged(source: Source, quantize: str | None, base: Name | None, to: Exported) -> None:
    model, tokenizer = _outline(source), Tokenizer(source.folder)
    if (lora := model.inherited) is not None and lora.unties and model.config.tied:
        config = dataclasses.replace(model.config, tied=False)
        model = FAMILIES[config.family].build(config, wherry.float32)
        model.source = source
    to.context = exact_context(model.config)
    context = to.context or model.config.context
    text = modelfile_text(tokenizer, description_of(model.config), to.file.name, context)
    updates = {} if lora is None else read_updates(model, lora)
    _write_model(to.file, model, tokenizer, updates, quantize, base if quantize else None, to)
    _write_text(to.modelfile, text, to)


def _export_adapter(
    source: Source, tokenizer: Tokenizer, quantize: str | None, to: Exported
) -> None:
    model = _outline(source)
    lora, config = model.inherited, model.config
    assert lora is not None
    base = Source(source.name)
    base_model, base_tokenizer = _outline(base), Tokenizer(base.folder)
    joined = {} if base.gguf is None else base.gguf.joined
    tensors = [*adapter_tensors(base_model.config, read_updates(model, lora), lora.alpha, joined)]
    description, to.context = description_of(config), exact_context(config)
    if base.gguf is None:
        to.base = to.file.with_name(f"{to.file.stem}-base.gguf")
        _check_replaceable(to.base, b"GGUF", "a GGUF file", source)
    elif quantize is not None:
        raise ValueError(f"--quantize cannot change the base, {base.name}. Leave out --adapter.")
    else:
        to.base = base.gguf.files[0]
    to.temperature = Sampling.of(tokenizer.settings.generation).temperature
    template = tokenizer.template and for_llama_cpp(tokenizer.template, tokenizer)
    if template and template != base_tokenizer.template:
        to.template = to.file.with_name(f"{to.file.stem}.jinja")
        _check_replaceable(to.template, _TEMPLATE_HEADER.encode(), "wherry's template", source)
    origin: str | Path = to.base if base.gguf else Path(to.base.name)
    if base.name.startswith(ollama.PREFIX):
        origin = base.name.removeprefix(ollama.PREFIX)
    text = modelfile_text(
        tokenizer, description, to.file.name, to.context or config.context, origin
    )

    if base.gguf is None:
        quantize = quantize or read_notes(source.adapter).quantize
        _write_model(to.base, base_model, base_tokenizer, {}, quantize, None, to)
    else:
        base.download()
    writer = gguf.GGUFWriter(None, description.architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, lora.alpha)
    write_file(writer, tensors, to.file)
    to.written.append(to.file)
    if to.template is not None:
        _write_text(to.template, f"{_TEMPLATE_HEADER}{template}", to)
    _write_text(to.modelfile, text, to)
    if not description.adapters_in_ollama:
        to.notes.append(
            f"Ollama's engine for {description.architecture} takes no adapters, as of Ollama 0.24. "
            "If it refuses this one, export with --quantize q8_0 in place of --adapter."
        )


def export(
    name_or_folder: Name,
    file: Name,
    *,
    adapter: bool = False,
    quantize: str | None = None,
    base: Name | None = None,
) -> Exported:
    """As `export_gguf`, with all that there is to say about the result.

    `base` is the model that a folder of whole weights was tuned from, to measure rounding against.
    """
    path = Path(file)
    result = Exported(path, path.parent / "Modelfile")
    if path == result.modelfile:
        raise ValueError("the GGUF file cannot be named Modelfile, since Ollama's goes beside it")
    if quantize is not None and quantize not in QUANTIZATIONS:
        raise ValueError(f"quantize must be {' or '.join(QUANTIZATIONS)}, not {quantize!r}")
    source = Source(name_or_folder)
    _check_replaceable(path, b"GGUF", "a GGUF file", source)
    _check_replaceable(result.modelfile, HEADER.encode(), "a Modelfile that wherry wrote", source)
    with wherry.no_grad():
        if not adapter:
            _export_merged(source, quantize, base, result)
        elif source.adapter is not None:
            _export_adapter(source, Tokenizer(source.folder), quantize, result)
        elif (source.folder / "adapter" / CONFIG).exists():
            own = Source(source.folder / "adapter")
            _export_adapter(own, Tokenizer(source.folder), quantize, result)
        else:
            raise ValueError(f"{source.name} holds no adapter: it was not trained with --lora")
    return result


def export_gguf(
    name_or_folder: Name, file: Name, *, adapter: bool = False, quantize: str | None = None
) -> tuple[Path, Path]:
    """Write a model as GGUF. Returns the file, and the Modelfile beside it.

    An adapter is merged into its base, or with `adapter` written alone. `quantize` is "q8_0" or
    "q4_0"; otherwise the matrices keep their types.
    """
    result = export(name_or_folder, file, adapter=adapter, quantize=quantize)
    return result.file, result.modelfile
