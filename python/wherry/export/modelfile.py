"""An Ollama Modelfile. Ollama's templates are Go's, so the Jinja one is translated.

The Jinja template is run on marks, which shows the text that it puts between turns. That covers
system, user and assistant turns; it does not cover tools.
"""

from pathlib import Path

from wherry.export.chat import QUESTION
from wherry.generation.sampling import Sampling
from wherry.models.gguf_form.description import Gguf
from wherry.models.system_prompt import default_system
from wherry.tokenizer.template import TemplateError
from wherry.tokenizer.tokenizer import MARK, Tokenizer

HEADER = "# Written by wherry export.\n"

_MAX_CONTEXT = 4096
_ESCAPES = {ord(character): f"\\x{ord(character):02x}" for character in '{}"\\\r\n'}
_TURNS = """{{- $previous := "" }}
{{- range $i, $m := .Messages }}
{{- $last := eq (len (slice $.Messages $i)) 1 }}
{{- if eq .Role "system" }}{{ if eq $i 0 }}%(before_system)s{{ end }}{{ .Content }}
{{- else if eq .Role "assistant" }}{{ if eq $i 0 }}%(before_answer)s{{ end }}\
{{ if eq $previous "system" }}%(system_to_answer)s{{ end }}\
{{ .Content }}{{ if not $last }}%(after_answer)s{{ end }}
{{- else }}{{ if eq $i 0 }}%(opening)s{{ end }}\
{{ if eq $previous "system" }}%(after_system)s{{ end }}\
{{ .Content }}{{ if $last }}%(asking)s{{ else }}%(after_user)s{{ end }}
{{- end }}
{{- $previous = .Role }}
{{- end }}"""


def _glue(tokenizer: Tokenizer, *roles: str) -> list[str] | None:
    """The text before, between and after turns with these roles, if the template takes them."""
    try:
        text = tokenizer.render([{"role": role, "content": MARK} for role in roles], prompt=True)
    except TemplateError:
        return None
    # Ollama adds the BOS token itself.
    text = text.removeprefix(tokenizer.decode(tokenizer.start_ids))
    parts = text.split(MARK)
    return [_literal(part) for part in parts] if len(parts) == len(roles) + 1 else None


def _literal(text: str) -> str:
    """Text in a Go template, in a Modelfile's triple quotes."""
    if not any(character in text for character in '{"\r'):
        return text
    return '{{ "' + text.translate(_ESCAPES) + '" }}'


def _go_template(tokenizer: Tokenizer) -> str:
    if tokenizer.template is None:
        return "{{ .Prompt }}"
    glue = _glue(tokenizer, "user", "assistant", "user", "assistant", "user")
    if glue is None:
        raise ValueError("cannot translate the chat template for Ollama: it changes the messages")
    # Mistral's template writes the system prompt before the last question, wherever that is.
    opening = (_glue(tokenizer, "user") or glue)[0]
    _, after_user, after_answer, *_, asking = glue
    system = _glue(tokenizer, "system", "user")
    before_system, after_system, _ = system or (opening, "\n\n", "")
    # A template that wants the user to speak first gets an empty turn of theirs.
    answering = _glue(tokenizer, "assistant", "user") or [opening + after_user]
    instructed = _glue(tokenizer, "system", "assistant", "user") or ["", after_system + after_user]
    return _TURNS % {
        "before_answer": answering[0],
        "system_to_answer": instructed[1],
        "before_system": before_system,
        "after_system": after_system,
        "opening": opening,
        "after_user": after_user,
        "asking": asking,
        "after_answer": after_answer,
    }


def _path(path: Path) -> str:
    text = str(path) if path.is_absolute() else f"./{path}"
    if not text.isprintable() or '"' in text:
        raise ValueError(f"a Modelfile cannot name {text!r}: choose a name without quotes")
    return f'"{text}"' if " " in text else text


def modelfile_text(
    tokenizer: Tokenizer,
    description: Gguf,
    gguf_name: str,
    context: int,
    base: str | Path | None = None,
) -> str:
    """With a `base`, which is a file or the name of a model in Ollama, the file is an adapter."""
    sampling = Sampling.of(tokenizer.settings.generation)
    stops = (tokenizer.decode([i]) for i in sorted(tokenizer.stop_ids) if i >= 0)
    parameters = [
        *(
            ("stop", f'"{text}"')
            for text in stops
            if text.isprintable() and text and '"' not in text
        ),
        ("num_ctx", min(context, _MAX_CONTEXT)),
        # Ollama's own defaults differ from transformers', so the model's are all spelled out.
        ("temperature", sampling.temperature),
        ("top_k", sampling.top_k),
        ("top_p", sampling.top_p),
        ("repeat_penalty", sampling.repetition_penalty),
    ]
    file = _path(Path(gguf_name))
    lines = [f"FROM {_path(base) if isinstance(base, Path) else base or file}"]
    lines += [] if base is None else [f"ADAPTER {file}"]
    lines.append(f'TEMPLATE """{_go_template(tokenizer)}"""')
    if tokenizer.template is not None:
        lines += description.modelfile(tokenizer.render(QUESTION, prompt=True))
    # The template has it too, but Ollama renders some architectures' chats by its own rules.
    system = default_system(tokenizer.template or "")
    if system is not None and not ('"""' in system or system.endswith('"') or "\r" in system):
        lines.append(f'SYSTEM """{system}"""')
    lines += [f"PARAMETER {name} {value}" for name, value in parameters]
    return HEADER + "\n".join(lines) + "\n"
