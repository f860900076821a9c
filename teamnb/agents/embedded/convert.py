"""Turn a dense Granite 4 checkpoint into the Q8_0 GGUF file that llama.cpp loads."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

Q8_0 = gguf.GGMLQuantizationType.Q8_0
ROWS_AT_ONCE = 2048  # the embedding table alone would take 411 MB as float32


@dataclass(frozen=True)
class Tensor:
    """A tensor of the GGUF file, as a view of the checkpoint's bfloat16 bits."""

    name: str
    bits: NDArray[np.uint16]
    rotary_heads: int = 0

    def layout(self) -> tuple[tuple[int, ...], np.dtype[Any], gguf.GGMLQuantizationType | None]:
        """The shape and types of `encode()`. llama.cpp wants vectors unquantized."""
        if self.bits.ndim == 1:
            return self.bits.shape, np.dtype(np.float32), None
        return gguf.quant_shape_to_byte_shape(self.bits.shape, Q8_0), np.dtype(np.uint8), Q8_0

    def encode(self) -> NDArray[Any]:
        if self.bits.ndim == 1:
            return _floats(self.bits)
        rows = _interleave(self.bits, self.rotary_heads) if self.rotary_heads else self.bits
        encoded = np.empty(self.layout()[0], np.uint8)
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            encoded[part] = gguf.quantize(_floats(rows[part]), Q8_0)
        return encoded


def convert(checkpoint: Path, target: Path) -> None:
    """Write the model in the folder `checkpoint` to `target`, one tensor at a time."""
    config = json.loads((checkpoint / "config.json").read_bytes())
    tensors = list(_tensors(_map_safetensors(checkpoint / "model.safetensors"), config))
    writer = gguf.GGUFWriter(target, "granite")
    _add_architecture(writer, config)
    _add_tokenizer(writer, checkpoint)
    for tensor in tensors:
        shape, dtype, quantization = tensor.layout()
        writer.add_tensor_info(tensor.name, shape, dtype, math.prod(shape) * dtype.itemsize, quantization)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in tqdm(tensors, desc="Converting", unit=" tensors"):
            writer.write_tensor_data(tensor.encode())
    finally:
        writer.close()


def _map_safetensors(path: Path) -> dict[str, NDArray[np.uint16]]:
    # The safetensors package cannot hand bfloat16 to numpy, which has no such type.
    data = np.memmap(path, mode="r")
    body = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:body].tobytes())
    header.pop("__metadata__", None)
    return {
        name: data[body:][slice(*entry["data_offsets"])].view("<u2").reshape(entry["shape"])
        for name, entry in header.items()
    }


def _floats(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def _interleave(rows: NDArray[np.uint16], heads: int) -> NDArray[np.uint16]:
    """The checkpoint rotates each head's first half against its second; llama.cpp rotates neighbours."""
    order = np.arange(len(rows)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return rows[order.ravel()]


def _tensors(weights: dict[str, NDArray[np.uint16]], config: dict[str, Any]) -> Iterator[Tensor]:
    # There is no output matrix: the model ties it to the embedding table.
    yield Tensor("token_embd.weight", weights["model.embed_tokens.weight"])
    yield Tensor("output_norm.weight", weights["model.norm.weight"])
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for layer in range(config["num_hidden_layers"]):
        for name, bits in _layer(weights, f"model.layers.{layer}").items():
            yield Tensor(f"blk.{layer}.{name}.weight", bits, heads.get(name, 0))


def _layer(weights: dict[str, NDArray[np.uint16]], prefix: str) -> dict[str, NDArray[np.uint16]]:
    gate, up = np.split(weights[f"{prefix}.shared_mlp.input_linear.weight"], 2)
    return {
        "attn_norm": weights[f"{prefix}.input_layernorm.weight"],
        "attn_q": weights[f"{prefix}.self_attn.q_proj.weight"],
        "attn_k": weights[f"{prefix}.self_attn.k_proj.weight"],
        "attn_v": weights[f"{prefix}.self_attn.v_proj.weight"],
        "attn_output": weights[f"{prefix}.self_attn.o_proj.weight"],
        "ffn_norm": weights[f"{prefix}.post_attention_layernorm.weight"],
        "ffn_gate": gate,
        "ffn_up": up,
        "ffn_down": weights[f"{prefix}.shared_mlp.output_linear.weight"],
    }


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        # Control tokens are left out of the output, so <tool_call> must not be one.
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    texts, kinds = zip(*(tokens[number] for number in range(len(tokens))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)
