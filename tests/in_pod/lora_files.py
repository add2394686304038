"""Makes LoRA adapters in PEFT's format, of seeded random numbers."""

import json
import struct
from random import Random


def write_adapter(folder, width, *, rank=4, layers=2, seed=0, module="q_proj", outputs=None):
    """Of one square projection of a Llama, unless `outputs` is given."""
    random, header, data = Random(seed), {}, b""
    for layer in range(layers):
        for factor, shape in (("A", [rank, width]), ("B", [outputs or width, rank])):
            count = shape[0] * shape[1]
            name = f"base_model.model.model.layers.{layer}.self_attn.{module}.lora_{factor}.weight"
            header[name] = {
                "dtype": "F32",
                "shape": shape,
                "data_offsets": [len(data), len(data) + 4 * count],
            }
            data += struct.pack(f"<{count}f", *(random.gauss(0, 0.5) for _ in range(count)))
    folder.mkdir(parents=True)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank, "target_modules": [module]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    text = json.dumps(header).encode()
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return folder
