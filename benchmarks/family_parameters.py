"""Compare our parameter count for each family with the model that Transformers builds from the same config.

    python benchmarks/family_parameters.py

Needs torch and transformers, which Plimsoll does not depend on. No weights are downloaded or allocated.
"""

import json

import torch
import transformers

from plimsoll.errors import UnsupportedModelError
from plimsoll.sizing.architecture.families import FAMILIES
from plimsoll.sizing.architecture.reading import shape_from_config
from plimsoll.sizing.architecture.towers import WRAPPERS


def reference(model_type: str) -> tuple[dict, int]:
    """The family's default config, and the parameters of the model built from it."""
    config = transformers.AutoConfig.for_model(model_type)
    if model_type in WRAPPERS:
        builder = transformers.AutoModelForImageTextToText
    else:
        builder = (
            transformers.AutoModel if FAMILIES[model_type].encoder else transformers.AutoModelForCausalLM
        )
    with torch.device("meta"):
        model = builder.from_config(config)
    return json.loads(config.to_json_string(use_diff=False)), sum(each.numel() for each in model.parameters())


def main() -> None:
    transformers.logging.set_verbosity_error()
    print(f"transformers {transformers.__version__}")
    for model_type in (*FAMILIES, *WRAPPERS):
        try:
            config, parameters = reference(model_type)
        except Exception as error:  # remote code, or a default config that Transformers itself cannot build
            print(f"{model_type:<20} no reference ({type(error).__name__})")
            continue
        try:
            print(f"{model_type:<20} {shape_from_config(config).parameters / parameters - 1:+.4%}")
        except UnsupportedModelError as error:
            print(f"{model_type:<20} refused: {error}")


if __name__ == "__main__":
    main()
