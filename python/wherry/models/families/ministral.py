"""Ministral: the name under which transformers saves a Mistral that has `layer_types`."""

from dataclasses import replace

from wherry.models.families import mistral

_CLASSES = ("MinistralForCausalLM", "MinistralModel", "MinistralForSequenceClassification")

FAMILY = replace(mistral.FAMILY, architectures=_CLASSES)
