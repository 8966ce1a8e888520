"""Write a one-layer model of noise that ends every reply at once. Usage: tiny_model.py OUTPUT

It has a real tokenizer and a real chat template, so a server reads an agent's long request as it would for any
model, but in seconds. Needs gguf and huggingface-hub.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

TOKENIZER = "HuggingFaceTB/SmolLM2-360M-Instruct"
TEMPLATE = "ibm-granite/granite-4.0-350m"
WIDTH = 32


def add_vocabulary(writer: gguf.GGUFWriter) -> list[str]:
    tokenizer = json.loads(Path(hf_hub_download(TOKENIZER, "tokenizer.json")).read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(ids["<|im_start|>"])
    writer.add_eos_token_id(ids["<|im_end|>"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(Path(hf_hub_download(TEMPLATE, "chat_template.jinja")).read_text(encoding="utf-8"))
    return tokens


def add_weights(writer: gguf.GGUFWriter, tokens: list[str]) -> None:
    def noise(rows: int) -> np.ndarray:
        return np.random.default_rng(0).normal(0, 0.02, (rows, WIDTH)).astype(np.float32)

    # Every embedding points one way, and so does the output of the end token alone.
    writer.add_tensor("token_embd.weight", noise(len(tokens)) + 1)
    output = noise(len(tokens))
    output[tokens.index("<|im_end|>")] = 1
    writer.add_tensor("output.weight", output)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", noise(WIDTH))


def write(output: str) -> None:
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(1)
    writer.add_context_length(65536)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-5)
    add_weights(writer, add_vocabulary(writer))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write(sys.argv[1])
