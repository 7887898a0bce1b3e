// COPY, GATHER and SCATTER between element types of up to 32 bits, along a walk.
#include "copy.cuh"

// Narrower elements are moved as the bytes that they make up.
KERNEL(move, gpu_copy_args, GPU_BLOCK_THREADS, 4) {
    const copy_places places = start_copy<PIECE_RUNS>(args);
    run_codes runs[PIECE_RUNS];
    with_constant<16, 32, 8>(args.x.bits, [&](auto bits) {
        load_runs<CONSTANT_OF(bits)>(args.x, piece_of<PIECE_RUNS>(args.x, places.x), runs);
        store_runs<CONSTANT_OF(bits)>(args.y, piece_of<PIECE_RUNS>(args.y, places.y), runs);
    });
}

// Goes through f32, so x may have planes. They are looped over in `given`, which is in memory as `args` may not
// be.
template <bool FLAT> DEVICE_INLINE void cast(const gpu_copy_args &args, const gpu_copy_args &given) {
    const copy_places places = start_copy<PIECE_RUNS, FLAT>(args);
    if (is_past_end(args.walk, places.y)) return;
    const piece x = piece_of<PIECE_RUNS>(args.x, places.x);
    run_codes runs[PIECE_RUNS];
    float values[PIECE_LENGTH];
    if (!FLAT) prefetch_ahead(args.x, x, args.lead);
    // Shifting x would wait for its loads, so the planes' then go first.
    plane_codes<PIECE_RUNS> planes;
    if (!FLAT) planes = load_planes<PIECE_RUNS>(args, places.x);
    load_codes<ELEMENTS>(args.x, x, runs);
    if (FLAT) planes = load_planes<PIECE_RUNS>(args, places.x);
    decode_runs<ELEMENTS>(args.x.array.type, runs, values);
    apply_planes(given, planes, values);
    finish_copy<ELEMENTS>(args, places, x, values);
}

// Four blocks would leave too few registers for the places.
KERNEL(cast, gpu_copy_args, GPU_BLOCK_THREADS, 3) {
    cast<false>(args, args);
}

KERNEL(cast_rows, gpu_copy_args, GPU_BLOCK_THREADS, 4) {
    gpu_copy_args known = args;
    assume_copy_rows(&known);
    cast<false>(known, args);
}

KERNEL(cast_flat, gpu_copy_args, GPU_BLOCK_THREADS, 4) {
    cast<true>(args, args);
}
