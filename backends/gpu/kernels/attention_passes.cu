// The small kernels before and after attention.
#include "attention.cuh"

// A block finds the class of one tile of the mask, for all the heads that share it.
KERNEL(attention_classify, gpu_attention_args, ATTENTION_THREADS) {
    constexpr uint32_t TWO_MASKED = 0xfc00fc00;
    const gpu_attention_operand &mask = args.mask;
    const int class_row = blockIdx.x / args.tiles, plane = class_row / args.row_blocks;
    const int unit = mask.strides[1] ? plane : plane * args.key_heads, step = mask.strides[1] ? 1 : args.group;
    const int first_row = class_row % args.row_blocks * args.block_rows;
    const int last_line = (min(first_row + args.block_rows, args.queries * args.group) - 1) / step;
    const int pieces = args.tile_keys / 8, stride = ATTENTION_THREADS / pieces;
    const int key = blockIdx.x % args.tiles * args.tile_keys + threadIdx.x % pieces * 8;
    const auto start_of = [&](int line) { return place_of(args, unit, min(line, last_line) * step).in(mask); };
    int line = first_row / step + threadIdx.x / pieces;
    // In this order: see wait_for_queries.
    wait_for_previous_kernel();
    let_next_kernel_start();
    uint32_t open = 0, biased = 0;
    for (; mask.direct && key < args.keys && line <= last_line; line += 4 * stride) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const uint4 x = *(const uint4 *)(mask.array.data + 2 * (start_of(line + i * stride) + key));
            open |= (x.x ^ TWO_MASKED) | (x.y ^ TWO_MASKED) | (x.z ^ TWO_MASKED) | (x.w ^ TWO_MASKED);
            biased |= x.x | x.y | x.z | x.w;
        }
    }
    for (; !mask.direct && line <= last_line; line += stride) {
        const int64_t start = start_of(line);
        float biases[8];
        load_floats<8>(mask.array, biases, [&](int i) {
            return spot{start + (key + i) * mask.strides[3], key + i < args.keys};
        });
#pragma unroll
        for (int i = 0; i < 8; i++) {
            open |= key + i < args.keys && biases[i] != -INFINITY;
            biased |= biases[i] != 0;
        }
    }
    const uint32_t kind = (wave_vote(open) ? TILE_OPEN : 0) | (wave_vote(biased) ? TILE_BIASED : 0);
    if (threadIdx.x % WAVE == 0) ((uint8_t *)&args.classes[blockIdx.x])[threadIdx.x / WAVE] = (uint8_t)kind;
}

KERNEL(attention_finish, gpu_attention_args, GPU_BLOCK_THREADS) {
    let_next_kernel_start();
    merge_splits(args, blockIdx.x + wave_index() * gridDim.x, threadIdx.x % WAVE,
                 [] { wait_for_previous_kernel(); });
}
