"""RoBERTa: BERT with positions that start after the padding token's, and another classifier."""

from __future__ import annotations

from dataclasses import replace

import wherry
from wherry import Tensor, nn
from wherry.models.config import ModelConfig
from wherry.models.families import bert, gpt2
from wherry.models.family import Family, TokenizerRules
from wherry.models.layers import Projection, drop
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    settings.defaults(pad_token_id=1, vocab_size=50265)
    config = bert.read(settings)
    first = settings.count("pad_token_id", 1, config.context - 2, least=0) + 1
    extra = config.extra | {"first_position": first}
    return replace(config, context=config.context - first, extra=extra)


class Roberta(bert.EncoderModel):
    prefix = "roberta"
    classifier_names = ("classifier",)
    label_layer = "classifier.out_proj"

    def __init__(self, config: ModelConfig, dtype: wherry.dtype) -> None:
        super().__init__(config, bert.Encoder(config, dtype))

    def add_classifier(self, labels: int) -> None:
        width = self.config.width
        sizes = {"dense": width, "out_proj": labels}
        self.classifier = nn.ModuleDict(
            {name: Projection(width, size, wherry.float32, True) for name, size in sizes.items()}
        )

    def classify(self, pooled: Tensor) -> Tensor:
        rate = self.config.head_dropout
        x = self.classifier["dense"](drop(pooled, rate, self.training)).tanh()
        logits: Tensor = self.classifier["out_proj"](drop(x, rate, self.training))
        return logits


TOKENS = {
    **dict.fromkeys(("bos_token", "cls_token"), "<s>"),
    **dict.fromkeys(("eos_token", "sep_token"), "</s>"),
    **{f"{name}_token": f"<{name}>" for name in ("unk", "pad", "mask")},
}
TOKENIZER = TokenizerRules("RobertaTokenizer", "default", TOKENS, gpt2.split_text)

FAMILY = Family(bert.encoder_classes("Roberta"), read, Roberta, tokenizer=TOKENIZER)
