"""Where llama.cpp would not give a model the prompt that its chat template writes."""

from wherry.tokenizer import Tokenizer
from wherry.tokenizer.template import TemplateError, compile_template

QUESTION = [{"role": "user", "content": "?"}]

# Jinja drops the newline.
_NOT_THINKING = "{% set enable_thinking = false %}\n"


def for_llama_cpp(template: str, tokenizer: Tokenizer) -> str:
    """llama.cpp turns thinking on where a template has it off by default, as it was in training."""
    if "enable_thinking" not in template:
        return template
    chat = {**tokenizer.settings.special, "messages": QUESTION, "add_generation_prompt": True}
    try:
        render = compile_template(template, tokenizer.today)
        off, on = (render(chat | {"enable_thinking": value}) for value in (False, True))
        return _NOT_THINKING + template if render(chat) == off != on else template
    except TemplateError:
        return template


def added_start(tokenizer: Tokenizer) -> str | None:
    """The BOS token, if llama.cpp and Ollama put it before a chat and the template does not."""
    start = tokenizer.decode(tokenizer.start_ids)
    if tokenizer.template is None or tokenizer.render(QUESTION, prompt=True).startswith(start):
        return None
    return start
