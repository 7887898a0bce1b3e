// Lossless import and export of the quantized weights in published checkpoints. docs/formats.md gives each
// layout.
#pragma once

#include "array.h"

TM_API_BEGIN

typedef uint32_t tm_source;
enum {
    TM_SOURCE_GPT_OSS_MXFP4 = 1,
    TM_SOURCE_GGUF_MXFP4 = 2,
    TM_SOURCE_GGUF_NVFP4 = 3,
    TM_SOURCE_MODELOPT_NVFP4 = 4,
    TM_SOURCE_COMPRESSED_NVFP4 = 5, // compressed-tensors' nvfp4-pack-quantized
    TM_SOURCE_AWQ = 6,              // the GEMM layout
    TM_SOURCE_GPTQ_V1 = 7,
    TM_SOURCE_GPTQ_V2 = 8,
    TM_SOURCE_COMPRESSED_INT = 9, // compressed-tensors' pack-quantized
    TM_SOURCE_DEEPSEEK_FP8 = 10,
};

// The arrays are a layer's tensors as the file has them: dense, and of the file's types. One that the layout
// lacks is NULL.
typedef struct tm_import_desc {
    uint32_t size;
    tm_source source;
    int64_t rows;       // N, the outputs; for a stack of experts in a row-major layout, those of them all
    int64_t columns;    // K, the inputs
    int64_t group_size; // AWQ, GPTQ and compressed-tensors int: the columns that share a scale; 0 for a row
    uint32_t bits;      // the same layouts: 4, or 8 except in AWQ
    uint32_t reserved;
    const tm_array *weights;
    const tm_array *scales;
    const tm_array *zeros;
    const tm_array *group_indices; // g_idx
    const tm_array *global_scale;
} tm_import_desc;

// Blocks. Checks every size, and then makes a dense [rows, columns] array with planes on the device of
// `weights`. It shares no memory with them.
tm_status tm_array_import(tm_stream *stream, const tm_import_desc *desc, tm_array **out_array);
// Blocks. The reverse: fills the arrays in `desc` from a strided matrix with the type and planes that importing
// them would give. Bits that hold no value stay as they were, and an f32 scale is rounded to the type of the
// array that takes it. It cannot write GPTQ v1 or GGUF's layouts.
tm_status tm_array_export(tm_stream *stream, const tm_import_desc *desc, const tm_array *from);

TM_API_END
