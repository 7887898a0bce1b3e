// Elementwise ops, copies, gather, scatter and quantizing, on any operands.
#pragma once

#include <tm/kit/block_encode.h>

#include "quantizer.cuh"
#include "views.cuh"

// The numbers of the elements that an item writes and reads. Either is -1 if its index names no row.
struct element_pair {
    int64_t y, a;
};

DEVICE_INLINE element_pair elements_of(const gpu_general_map_args &args, int64_t item) {
    if (args.code != TM_OP_GATHER && args.code != TM_OP_SCATTER) return {item, item};
    const int64_t row = quotient(item, args.columns), table = quotient(row, args.rows);
    int64_t number = table * args.lookup.table_rows * args.columns + item - row * args.columns;
    if (!look_up(args.lookup, locate(VIEW_B, row).offset, number)) number = -1;
    return args.code == TM_OP_GATHER ? element_pair{item, number} : element_pair{number, item};
}

// The places of the group of y's element at `index`. Its planes are in the order that they apply.
DEVICE_INLINE int64_t scale_offset(const gpu_quantizer &quantizer, const int64_t *index) {
    const tm_planes &planes = indexer_of(VIEW_Y).planes;
    return tm_plane_offset(&planes.of[quantizer.zero_type ? 1 : 0], planes.rank, index, 0);
}

DEVICE_INLINE int64_t zero_offset(const int64_t *index) {
    const tm_planes &planes = indexer_of(VIEW_Y).planes;
    return tm_plane_offset(&planes.of[0], planes.rank, index, 0);
}

OUT_OF_LINE group_steps settle_element(const gpu_quantizer &quantizer, const gpu_views &views, int64_t number,
                                       tm_range range) {
    const tm_piece piece = element_of(VIEW_Y, number);
    const int64_t zero_at = zero_offset(piece.index);
    const group_steps group = settle_group(quantizer, range, outer_scale(quantizer),
                                           scale_offset(quantizer, piece.index), zero_at, true);
    if (quantizer.makes_zeros)
        store_field(tm_bits_of(quantizer.zero_type), quantizer.zeros, zero_at, group.zero_code,
                    views.words_end);
    return group;
}

DEVICE_INLINE uint64_t quantize_element(const gpu_general_map_args &args, int64_t number, float x) {
    const gpu_quantizer &quantizer = args.quantizer;
    const group_steps group = settle_element(quantizer, args.views, number, {});
    return quantizer.scale_type == TM_TYPE_E8M0
               ? tm_mx_element(quantizer.element, (uint8_t)group.scale, x)
               : tm_group_element(quantizer.element, group.step, group.zero, x);
}

KERNEL(general_map, gpu_general_map_args, GPU_BLOCK_THREADS, 4) {
    const gpu_views &views = args.views;
    start_with_views(views);
    for (int64_t item = grid_thread(); item < args.count; item += grid_threads()) {
        const element_pair at = elements_of(args, item);
        if (at.y < 0) continue;
        tm_type type = TM_TYPE_F32;
        uint64_t code = 0;
        if (args.code == TM_OP_QUANTIZE) {
            type = args.quantizer.element;
            code = quantize_element(args, item, load_float(VIEW_A, item));
        } else if (args.unary.function || args.binary) {
            float value = load_float(VIEW_A, item);
            if (args.unary.function) value = tm_unary_apply(&args.unary, tm_glu_gate(&args.glu, value));
            if (args.binary)
                value = tm_binary_apply(args.binary, value, tm_glu_up(&args.glu, load_float(VIEW_B, item)));
            code = tm_f32_bits(value);
        } else if (at.a >= 0) {
            const bool is_decoded = tm_is_block(views.a.type) || indexer_of(VIEW_A).planes.count;
            if (!is_decoded) type = views.a.type;
            code = is_decoded           ? load_decoded(views, at.a)
                   : views.a.tiled_rows ? tiled_element_code(views.a, locate(VIEW_A, at.a).offset)
                                        : load_code(VIEW_A, at.a);
        }
        store_code(views, at.y, type, code);
    }
}

// From floats to blocks. A thread has a block.
KERNEL(general_encode, gpu_general_map_args, GPU_BLOCK_THREADS) {
    start_with_views(args.views);
    const tm_indexer &y = indexer_of(VIEW_Y);
    const tm_format format = tm_format_of(y.type);
    for (int64_t item = grid_thread(); item < args.count / format.elements; item += grid_threads()) {
        const element_pair at = elements_of(args, item * format.elements);
        if (at.y < 0) continue;
        float values[TM_MAX_ENCODE_BLOCK];
        for (int i = 0; i < format.elements; i++) values[i] = at.a < 0 ? 0 : load_float(VIEW_A, at.a + i);
        uint8_t *block = y.data + tm_bytes_of(y.type, locate(VIEW_Y, at.y).offset);
        with_encodable_format(y.type, [&](auto type) { tm_block_encode(CONSTANT_OF(type), values, block); });
    }
}

// The number of element `member` of a group, in row-major order, or -1 past its last.
OUT_OF_LINE int64_t member_of_group(int64_t group, int64_t member) {
    const tm_indexer &y = indexer_of(VIEW_Y);
    int64_t number = 0, apart = 1;
    for (int d = y.planes.rank - 1; d >= 0; d--) {
        const int64_t length = y.steps[0].axes[d].length, size = y.planes.of[0].group[d];
        const int64_t groups = quotient(length + size - 1, size), outer_group = quotient(group, groups);
        const int64_t first = (group - outer_group * groups) * size, extent = tm_min(size, length - first);
        const int64_t outer_member = quotient(member, extent);
        number += (first + member - outer_member * extent) * apart;
        apart *= length;
        group = outer_group;
        member = outer_member;
    }
    return member ? -1 : number;
}

KERNEL(general_scales, gpu_scales_args, GPU_BLOCK_THREADS, 4) {
    start_with_views(args.views);
    const int threads = args.crew.is_block ? blockDim.x : 1 << args.crew.shift, member = threadIdx.x % threads;
    const int64_t group = quotient(grid_thread(), threads);
    tm_range range = {0, 0};
    if (group < args.groups && args.has_ranges) {
        range = tm_range_add(tm_range_add(range, args.highs[group]), args.lows ? args.lows[group] : 0);
    } else if (group < args.groups) {
        for (int64_t i = member, number; (number = member_of_group(group, i)) >= 0; i += threads)
            range = tm_range_add(range, load_float(VIEW_A, number));
    }
    range = range_of_crew(args.quantizer, args.crew, range);
    if (group < args.groups && member == 0)
        settle_element(args.quantizer, args.views, member_of_group(group, 0), range);
}
