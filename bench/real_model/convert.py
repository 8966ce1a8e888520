"""Fetch a small granite-4.0 or SmolLM2, and write it as a Q8_0 GGUF without PyTorch. Usage: convert.py NAME OUTPUT"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

# By a model's type: llama.cpp's names for its architecture, and for the way that its text is split.
_FAMILIES = {"granitemoehybrid": ("granite", "dbrx"), "llama": ("llama", "smollm")}
_Q8 = gguf.GGMLQuantizationType.Q8_0


def add_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(2)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config.get("shared_intermediate_size") or config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    if "logits_scaling" not in config:
        return
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path, splitter: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = tokenizer["added_tokens"]
    ids = {**tokenizer["model"]["vocab"], **{token["content"]: token["id"] for token in added}}
    tokens = sorted(ids, key=ids.get)
    types = gguf.TokenType
    kinds = {token["content"]: types.CONTROL if token["special"] else types.USER_DEFINED for token in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(each, types.NORMAL) for each in tokens])
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token["bos"] = False
    special.add_to_gguf(writer)


def add_weights(writer: gguf.GGUFWriter, config: dict, folder: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in load_file(folder / "model.safetensors").items():
        if heads := rotary_heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, where transformers pairs the two halves of a head.
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        for part_name, part in _as_llamas(name, tensor.astype(np.float32)).items():
            own_name = names.get_name(part_name, try_suffixes=[".weight"])
            if part.ndim == 1:
                writer.add_tensor(own_name, part)
            else:
                writer.add_tensor(own_name, gguf.quants.quantize(part, _Q8), raw_dtype=_Q8)


def _as_llamas(name: str, tensor: np.ndarray) -> dict[str, np.ndarray]:
    """granite keeps two of Llama's matrices in one."""
    if "input_linear" not in name:
        return {name.replace("shared_mlp.output_linear", "mlp.down_proj"): tensor}
    halves = zip(("gate", "up"), np.split(tensor, 2), strict=True)
    return {name.replace("shared_mlp.input_linear", f"mlp.{kind}_proj"): half for kind, half in halves}


def convert(name: str, output: str) -> None:
    folder = Path(snapshot_download(name, allow_patterns=["*.json", "*.jinja", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_bytes())
    if config["model_type"] not in _FAMILIES:
        sys.exit(
            f"{name} is of the type {config['model_type']}, which is not converted here. Give --model a GGUF file."
        )
    architecture, splitter = _FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(output, architecture)
    writer.add_name(name)
    add_shape(writer, config)
    add_vocabulary(writer, folder, splitter)
    add_weights(writer, config, folder)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(*sys.argv[1:])
