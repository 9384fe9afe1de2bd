"""An Ollama Modelfile. Ollama's templates are Go's, so the Jinja one is translated.

The Jinja template is run on marks, which shows the text that it puts between turns. That covers
system, user and assistant turns; it does not cover tools.
"""

import json

from wherry.generation.sampling import Sampling
from wherry.models.system_prompt import default_system
from wherry.tokenizer.template import TemplateError
from wherry.tokenizer.tokenizer import MARK, Tokenizer

HEADER = "# Written by wherry export.\n"

_MAX_CONTEXT = 4096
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
    escaped = json.dumps(text, ensure_ascii=False)[1:-1]
    return '{{ "' + escaped.replace('\\"', "\\x22") + '" }}'


def _go_template(tokenizer: Tokenizer) -> str:
    if tokenizer.template is None:
        return "{{ .Prompt }}"
    glue = _glue(tokenizer, "user", "assistant", "user")
    if glue is None:
        raise ValueError("cannot translate the chat template for Ollama: it changes the messages")
    opening, after_user, after_answer, asking = glue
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


def modelfile_text(tokenizer: Tokenizer, gguf_name: str, context: int) -> str:
    if not gguf_name.isprintable() or '"' in gguf_name:
        raise ValueError(f"a Modelfile cannot name {gguf_name!r}: choose a name without quotes")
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
    source = f'"./{gguf_name}"' if " " in gguf_name else f"./{gguf_name}"
    lines = [f"FROM {source}", f'TEMPLATE """{_go_template(tokenizer)}"""']
    # The template has it too, but Ollama renders some architectures' chats by its own rules.
    system = default_system(tokenizer.template or "")
    if system is not None and not ('"""' in system or system.endswith('"') or "\r" in system):
        lines.append(f'SYSTEM """{system}"""')
    lines += [f"PARAMETER {name} {value}" for name, value in parameters]
    return HEADER + "\n".join(lines) + "\n"
