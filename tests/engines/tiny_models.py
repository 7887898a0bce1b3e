"""Tiny models with random weights, of architectures whose real files are too large to test on."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

LAYERS, WIDTH, HEAD, HEADS, GROUPS, HIDDEN, EXPERTS, CHOSEN, VOCABULARY = 2, 128, 64, 4, 2, 64, 8, 4, 256
WINDOW = 8


class Model:
    def __init__(self, path, architecture):
        self.random = np.random.default_rng(1)
        self.file = file = gguf.GGUFWriter(path, architecture)
        file.add_context_length(4096)
        file.add_embedding_length(WIDTH)
        file.add_block_count(LAYERS)
        file.add_feed_forward_length(HIDDEN)
        file.add_head_count_kv(GROUPS)
        file.add_key_length(HEAD)
        file.add_value_length(HEAD)
        file.add_layer_norm_rms_eps(1e-5)
        file.add_vocab_size(VOCABULARY)
        file.add_tokenizer_model("none")
        self.matrix("token_embd", VOCABULARY, WIDTH, size=1)
        self.matrix("output", VOCABULARY, WIDTH)
        self.norms("output_norm")

    def floats(self, name, *shape, size, mean=0):
        self.file.add_tensor(name, self.random.normal(mean, size, shape).astype(np.float32))

    def norms(self, *names, width=WIDTH):
        for name in names:
            self.floats(f"{name}.weight", width, size=0.1, mean=1)

    def matrix(self, name, *shape, kind=Type.F16, size=None, biased=False):
        values = self.random.normal(0, size or shape[-1] ** -0.5, shape).astype(np.float32)
        self.file.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
        if biased:
            self.floats(f"{name}.bias", *shape[:-1], size=0.5)

    def attention(self, layer, heads=HEADS, biased=False, biased_output=False, gated=False):
        self.norms(f"{layer}.attn_norm")
        for name, count in {"q": heads * (1 + gated), "k": GROUPS, "v": GROUPS}.items():
            self.matrix(f"{layer}.attn_{name}", count * HEAD, WIDTH, biased=biased)
        self.matrix(f"{layer}.attn_output", WIDTH, heads * HEAD, biased=biased_output)

    def feed_forward(self, layer, norm="ffn_norm"):
        self.norms(f"{layer}.{norm}")
        self.matrix(f"{layer}.ffn_gate", HIDDEN, WIDTH)
        self.matrix(f"{layer}.ffn_up", HIDDEN, WIDTH)
        self.matrix(f"{layer}.ffn_down", WIDTH, HIDDEN)

    def count_experts(self):
        self.file.add_expert_count(EXPERTS)
        self.file.add_expert_used_count(CHOSEN)
        self.file.add_expert_feed_forward_length(HIDDEN)

    def experts(self, layer, kind, size, biased=False):
        # Rounding can swap the last expert that is chosen for the next. Wide scores give both little weight.
        self.matrix(f"{layer}.ffn_gate_inp", EXPERTS, WIDTH, kind=Type.F32, size=0.25, biased=biased)
        self.matrix(f"{layer}.ffn_gate_exps", EXPERTS, HIDDEN, WIDTH, kind=kind, size=size, biased=biased)
        self.matrix(f"{layer}.ffn_up_exps", EXPERTS, HIDDEN, WIDTH, kind=kind, size=size, biased=biased)
        self.matrix(
            f"{layer}.ffn_down_exps", EXPERTS, WIDTH, HIDDEN, kind=kind, size=0.002 / size**2, biased=biased
        )

    def layers(self, heads=HEADS):
        self.file.add_head_count(heads)
        return [f"blk.{number}" for number in range(LAYERS)]

    def save(self):
        self.file.write_header_to_file()
        self.file.write_kv_data_to_file()
        self.file.write_tensors_to_file()
        self.file.close()


def qwen3_moe(model):
    model.count_experts()
    for layer in model.layers():
        model.attention(layer)
        model.norms(f"{layer}.attn_q_norm", f"{layer}.attn_k_norm", width=HEAD)
        model.norms(f"{layer}.ffn_norm")
        model.experts(layer, Type.Q8_0, size=0.1)


def gpt_oss(model):
    model.count_experts()
    model.file.add_sliding_window(WINDOW)
    model.file.add_rope_scaling_type(gguf.RopeScalingType.YARN)
    model.file.add_rope_scaling_factor(32)
    model.file.add_rope_scaling_orig_ctx_len(128)
    for layer in model.layers():
        model.attention(layer, biased=True, biased_output=True)
        model.floats(f"{layer}.attn_sinks.weight", HEADS, size=2)
        model.norms(f"{layer}.post_attention_norm")
        model.experts(layer, Type.MXFP4, size=0.4, biased=True)  # large enough to reach the GLU's limit


def gemma3(model):
    model.file.add_sliding_window(WINDOW)
    model.file.add_sliding_window_pattern(2)
    model.file.add_final_logit_softcapping(3)
    for layer in model.layers():
        model.attention(layer)
        model.norms(f"{layer}.attn_q_norm", f"{layer}.attn_k_norm", width=HEAD)
        model.norms(f"{layer}.post_attention_norm", f"{layer}.post_ffw_norm")
        model.feed_forward(layer)


def qwen2(model):
    for layer in model.layers(WIDTH // HEAD):
        model.attention(layer, WIDTH // HEAD, biased=True)
        model.feed_forward(layer)


def qwen35(model):
    """A recurrent layer and then one with attention."""
    state, state_heads, kernel = 32, 4, 4
    model.file.add_rope_dimension_count(16)
    model.file.add_rope_dimension_sections([3, 3, 2, 0])
    model.file.add_ssm_conv_kernel(kernel)
    model.file.add_ssm_inner_size(state * state_heads)
    model.file.add_ssm_state_size(state)
    model.file.add_ssm_time_step_rank(state_heads)
    model.file.add_ssm_group_count(GROUPS)
    model.file.add_full_attention_interval(2)
    first, second = model.layers()
    mixed = state * (2 * GROUPS + state_heads)
    model.matrix(f"{first}.attn_qkv", mixed, WIDTH)
    model.matrix(f"{first}.attn_gate", state * state_heads, WIDTH)
    model.matrix(f"{first}.ssm_alpha", state_heads, WIDTH)
    model.matrix(f"{first}.ssm_beta", state_heads, WIDTH)
    model.matrix(f"{first}.ssm_out", WIDTH, state * state_heads)
    model.floats(f"{first}.ssm_conv1d.weight", mixed, kernel, size=0.5)
    model.floats(f"{first}.ssm_dt.bias", state_heads, size=0.5)
    model.floats(f"{first}.ssm_a", state_heads, size=0.02, mean=-0.1)
    model.norms(f"{first}.ssm_norm", width=state)
    model.norms(f"{first}.attn_norm")
    model.attention(second, gated=True)
    model.norms(f"{second}.attn_q_norm", f"{second}.attn_k_norm", width=HEAD)
    for layer in first, second:
        model.feed_forward(layer, norm="post_attention_norm")


ARCHITECTURES = {"qwen3moe": qwen3_moe, "gpt-oss": gpt_oss, "gemma3": gemma3, "qwen2": qwen2, "qwen35": qwen35}


def write(folder, architecture):
    path = folder / "model.gguf"
    model = Model(path, architecture)
    ARCHITECTURES[architecture](model)
    model.save()
    return path
