"""Fetch a model that Ollama cannot import by itself, and write it as GGUF, with its chat template beside it.

pip install gguf
python3 -m benchmarks.convert_model smollm3 smollm3.gguf   # fetches 6 GB, writes 1.9
python3 -m benchmarks.convert_model granite granite.gguf   # fetches 5 GB, writes 1.5
"""

import argparse
import json
import re
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

from mirrorbot import Json
from mirrorbot.model.hugging_face import download, fetch_weights, url_of


class Model(NamedTuple):
    repository: str
    architecture: str
    pre_tokenizer: str
    template: str


GRANITE = Model(
    "ibm-granite/granite-3.3-2b-instruct",
    "granite",
    "refact",
    "{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}<|end_of_text|>\n"
    "{{ end }}<|start_of_role|>assistant<|end_of_role|>",
)
# The publisher's own template leaves earlier tool calls out, and Ollama needs those to learn how a call is written.
# Without `json`, Ollama 0.24 prints each tool as a Go struct.
_NO_THINKING = "<|im_start|>assistant\n<think>\n\n</think>\n"
SMOLLM3 = Model(
    "HuggingFaceTB/SmolLM3-3B",
    "smollm3",
    "smaug-bpe",
    "<|im_start|>system\n## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n{{ .System }}\n\n"
    "{{ if .Tools }}### Tools\n\nBEFORE_TOOLS{{ range .Tools }}{{ json .Function }}\n{{ end }}"
    "AFTER_TOOLS\n\n{{ end }}<|im_end|>\n"
    '{{ range .Messages }}{{ if eq .Role "user" "tool" }}<|im_start|>user\n{{ .Content }}<|im_end|>\n'
    '{{ else if eq .Role "assistant" }}' + _NO_THINKING + "{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}"
    '<tool_call>\n{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}\n</tool_call>'
    "{{ end }}{{ end }}<|im_end|>\n{{ end }}{{ end }}" + _NO_THINKING,
)


def template_of(model: Model, folder: Path) -> str:
    """The words around the tools come from the publisher's template, since the model was trained on them."""
    if model is not SMOLLM3:
        return model.template
    download(url_of(model.repository, "chat_template.jinja"), path := folder / "chat_template.jinja")
    before, after = map(json.loads, re.findall(r'xml_tool_string(?:=| \+ )(".*")', path.read_text()))
    return model.template.replace("BEFORE_TOOLS", before).replace("AFTER_TOOLS", after)


def tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            (size,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(size))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            assert entry["dtype"] == "BF16", entry
            raw = np.memmap(path, np.uint16, "r", 8 + size + entry["data_offsets"][0], tuple(entry["shape"]))
            yield name, (raw.astype(np.uint32) << 16).view(np.float32)


def interleave(weights: Any, heads: int) -> Any:
    """The checkpoint keeps each head's rotary halves apart; GGUF pairs them."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_vocabulary(out: Any, folder: Path, config: Json, model: Model) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    by_id = {i: (text, gguf.TokenType.NORMAL) for text, i in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:  # a control token is never shown, which would swallow <tool_call>
        by_id[added["id"]] = added["content"], gguf.TokenType["CONTROL" if added["special"] else "USER_DEFINED"]
    rows = [by_id.get(i, (f"[PAD{i}]", gguf.TokenType.UNUSED)) for i in range(config["vocab_size"])]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre(model.pre_tokenizer)
    out.add_token_list([text for text, _ in rows])
    out.add_token_types([kind for _, kind in rows])
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)


def convert(model: Model, folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    out = gguf.GGUFWriter(target, model.architecture)
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads)
    out.add_head_count_kv(kv_heads)
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["hidden_size"] // heads)
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_vocab_size(config["vocab_size"])
    if model is GRANITE:
        out.add_attention_scale(config["attention_multiplier"])
        out.add_embedding_scale(config["embedding_multiplier"])
        out.add_residual_scale(config["residual_multiplier"])
        out.add_logit_scale(config["logits_scaling"])
    out.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    add_vocabulary(out, folder, config, model)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[model.architecture.upper()], config["num_hidden_layers"])
    for name, weights in tensors(folder):
        if name.endswith("q_proj.weight"):
            weights = interleave(weights, heads)
        elif name.endswith("k_proj.weight"):
            weights = interleave(weights, kv_heads)
        kind = gguf.GGMLQuantizationType["F32" if weights.ndim == 1 else "Q8_0" if "embed" in name else "Q4_0"]
        out.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weights, kind), raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    target.with_suffix(".template").write_text(template_of(model, folder))


def main() -> None:
    models = {model.architecture: model for model in (GRANITE, SMOLLM3)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=models)
    parser.add_argument("target", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.target.parent) as weights:
        fetch_weights(models[options.model].repository, Path(weights))
        convert(models[options.model], Path(weights), options.target)


if __name__ == "__main__":
    main()
