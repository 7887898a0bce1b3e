// Moving a checkpoint's parts into an array, and back. The codes stay on the device; only small parts that need
// more than a copy visit the host.
#include "import.h"

#include <inttypes.h>
#include <stdlib.h>

#include <tm/kit/block.h>
#include <tm/kit/element.h>

// The caller frees `*out_bytes`, also after a failure.
static tm_status download(tm_stream *stream, const tm_array *array, void **out_bytes) {
    const tm_array_info info = tm_array_info_of(array);
    *out_bytes = malloc(info.bytes + 1);
    return *out_bytes ? tm_array_read(stream, array, info.type, *out_bytes, info.bytes) : TM_NO_HOST_MEMORY();
}

// Checks g_idx, and drops it if it says what the groups say anyway, which keeps matmul on its fast path.
static tm_status review_group_indices(tm_stream *stream, tm_import *import) {
    tm_tensor *result = &import->result.tensor;
    const int64_t group = import->result.planes[0].group[1], groups = tm_ceil_div(result->shape[1], group);
    void *bytes;
    tm_status status = download(stream, &import->parts[result->plane_count].stored, &bytes);
    const int32_t *indices = bytes;
    bool trivial = true;
    for (int64_t k = 0; k < result->shape[1] && status == TM_OK; k++) {
        trivial &= indices[k] == k / group;
        if (indices[k] < 0 || indices[k] >= groups)
            status = TM_INVALID("group_indices[%" PRId64 "] is %d, and there are %" PRId64 " groups", k,
                                indices[k], groups);
    }
    free(bytes);
    if (trivial) result->plane_count--;
    return status;
}

// Moves integers between the signed range and the unsigned one. A zero point does that on the device.
static tm_status copy_excess(tm_stream *stream, const tm_array *to, const tm_array *codes) {
    const int half = (int)tm_sign_bit(codes->tensor.type);
    const int16_t excess = (int16_t)(tm_type_info_of(codes->tensor.type).kind == TM_KIND_SIGNED ? -half : half);
    tm_array *zero, from = *codes;
    TM_TRY(tm_array_create_dense(to->context, TM_TYPE_I16, 0, NULL, &zero));
    tm_array_draft_plane(&from, TM_PLANE_ZERO_POINT, TM_TYPE_I16, (int64_t[TM_MAX_RANK]){0});
    from.planes[0].buffer = zero->tensor.buffer;
    tm_array_link(&from);
    tm_status status = tm_array_write(stream, zero, TM_TYPE_I16, &excess, sizeof excess);
    if (status == TM_OK) status = tm_array_copy(stream, to, &from);
    status = tm_finish(to->context, stream, status);
    tm_array_destroy(zero);
    return status;
}

// GPTQModel takes the ones from a whole word at once, so a zero point of 0 borrows from its neighbour. Adding
// them in the same way undoes that.
static tm_status copy_gptq_zeros(tm_stream *stream, const tm_array *to, const tm_array *stored,
                                 const tm_array *file) {
    const tm_array_info info = tm_array_info_of(file);
    const uint32_t ones = UINT32_MAX / (uint32_t)tm_code_mask(stored->tensor.type);
    tm_array *mended, from = *stored;
    TM_TRY(tm_array_create_dense(to->context, info.type, info.rank, info.shape, &mended));
    from.tensor.buffer = mended->tensor.buffer;
    from.tensor.offset -= file->tensor.offset;
    tm_array_link(&from);
    void *words;
    tm_status status = download(stream, file, &words);
    for (int64_t i = 0; i < info.elements && status == TM_OK; i++) ((uint32_t *)words)[i] += ones;
    if (status == TM_OK) status = tm_array_write(stream, mended, info.type, words, info.bytes);
    if (status == TM_OK) status = tm_array_copy(stream, to, &from);
    status = tm_finish(to->context, stream, status);
    tm_array_destroy(mended);
    free(words);
    return status;
}

static tm_status copy_gguf_scales(tm_stream *stream, const tm_array *to, const tm_array *stored) {
    const tm_array_info info = tm_array_info_of(to);
    const tm_type gguf = info.type == TM_TYPE_E8M0 ? TM_TYPE_GGUF_MXFP4 : TM_TYPE_GGUF_NVFP4;
    int recoded[256];
    for (uint32_t byte = 0; byte < 256; byte++) {
        const double scale = 2.0 * tm_gguf_fp4_scale(gguf, byte);
        const uint64_t code = tm_element_encode_f64(info.type, scale);
        recoded[byte] = tm_element_decode_f64(info.type, code) == scale ? (int)code : -1;
    }
    void *bytes;
    tm_status status = download(stream, stored, &bytes);
    for (uint8_t *scale = bytes; status == TM_OK && scale < (uint8_t *)bytes + info.bytes; scale++) {
        if (recoded[*scale] < 0)
            status = TM_UNSUPPORTED("the scale byte 0x%x has no equal in %s; use these weights as %s", *scale,
                                    tm_format_of(info.type).name, tm_format_of(gguf).name);
        *scale = (uint8_t)recoded[*scale];
    }
    if (status == TM_OK) status = tm_array_write(stream, to, info.type, bytes, info.bytes);
    free(bytes);
    return status;
}

static tm_status fill(tm_stream *stream, const tm_import_desc *desc, const tm_import *import,
                      const tm_array *result, uint32_t part) {
    const tm_array to = tm_array_part_draft(result, part);
    const tm_array *stored = &import->parts[part].stored;
    if (tm_array_info_of(&to).elements == 0) return TM_OK;
    switch (import->parts[part].recoding) {
    case TM_RECODE_EXCESS: return copy_excess(stream, &to, stored);
    case TM_RECODE_GPTQ_ZEROS: return copy_gptq_zeros(stream, &to, stored, desc->zeros);
    case TM_RECODE_GGUF_SCALES: return copy_gguf_scales(stream, &to, stored);
    default: return tm_array_copy(stream, &to, stored);
    }
}

static tm_status import_parts(tm_stream *stream, const tm_import_desc *desc, tm_import *import,
                              tm_array **out_array) {
    if (desc->group_indices) TM_TRY(review_group_indices(stream, import));
    tm_array *result;
    TM_TRY(tm_array_allocate(&import->result, TM_SPACE_DEVICE, &result));
    tm_status status = TM_OK;
    for (uint32_t part = 0; part <= result->tensor.plane_count && status == TM_OK; part++)
        status = fill(stream, desc, import, result, part);
    status = tm_finish(result->context, stream, status);
    if (status == TM_OK)
        *out_array = result;
    else
        tm_array_destroy(result);
    return status;
}

// That the layout holds exactly what the array does.
static tm_status check_agrees(const tm_array *array, const tm_array *layout) {
    TM_TRY(tm_array_check_strided(array, "array"));
    bool agrees = array->tensor.rank == 2 && array->tensor.plane_count == layout->tensor.plane_count;
    for (uint32_t part = 0; agrees && part <= array->tensor.plane_count; part++) {
        const tm_tensor ours = tm_array_part_tensor(array, part), theirs = tm_array_part_tensor(layout, part);
        agrees = ours.type == theirs.type &&
                 (!part || array->planes[part - 1].role == layout->planes[part - 1].role);
        for (int d = 0; d < 2; d++)
            agrees &= ours.shape[d] == theirs.shape[d] &&
                      (!part || ours.shape[d] <= 1 ||
                       array->planes[part - 1].group[d] == layout->planes[part - 1].group[d]);
    }
    return agrees ? TM_OK : TM_INVALID("the array's type, shape or planes are not those of this layout");
}

// The g_idx that review_group_indices drops.
static tm_status write_plain_indices(tm_stream *stream, const tm_array *to, int64_t group) {
    const tm_array_info info = tm_array_info_of(to);
    int32_t *indices = malloc(info.bytes + 1);
    if (!indices) return TM_NO_HOST_MEMORY();
    for (int64_t k = 0; k < info.elements; k++) indices[k] = (int32_t)(k / group);
    const tm_status status = tm_array_write(stream, to, TM_TYPE_I32, indices, info.bytes);
    free(indices);
    return status;
}

static tm_status export_parts(tm_stream *stream, const tm_import_desc *desc, const tm_array *from,
                              tm_import *import) {
    const uint32_t last = import->result.tensor.plane_count;
    const bool in_order = desc->group_indices && from->tensor.plane_count < last;
    import->result.tensor.plane_count -= in_order;
    TM_TRY(check_agrees(from, &import->result));
    for (uint32_t part = 0; part <= last; part++) {
        if (import->parts[part].recoding > TM_RECODE_EXCESS)
            return TM_UNSUPPORTED("GPTQ v1 and GGUF's layouts can only be imported");
        TM_TRY(tm_array_check_writable(&import->parts[part].stored));
    }
    tm_status status =
        in_order ? write_plain_indices(stream, &import->parts[last].stored, import->result.planes[0].group[1])
                 : TM_OK;
    for (uint32_t part = 0; part <= from->tensor.plane_count && status == TM_OK; part++) {
        const tm_import_part *to = &import->parts[part];
        const tm_array values = tm_array_part_draft(from, part);
        status = (to->recoding ? copy_excess : tm_array_copy)(stream, &to->stored, &values);
    }
    return tm_finish(import->result.context, stream, status);
}

// The caller frees `*out_import`, also after a failure.
static tm_status prepare(const tm_import_desc *desc, tm_import_desc *out_desc, tm_import **out_import) {
    *out_import = NULL;
    TM_REQUIRE(desc);
    TM_TRY(tm_struct_read(out_desc, sizeof *out_desc, desc, "tm_import_desc"));
    TM_TRY(tm_struct_check_unknown(out_desc->reserved, "tm_import_desc"));
    if (!out_desc->weights || !out_desc->weights->context)
        return TM_INVALID("an import needs `weights` on a device");
    *out_import = calloc(1, sizeof **out_import);
    return *out_import ? tm_import_prepare(out_desc, *out_import) : TM_NO_HOST_MEMORY();
}

tm_status tm_array_import(tm_stream *stream, const tm_import_desc *desc, tm_array **out_array) {
    TM_REQUIRE(out_array);
    tm_import_desc ours;
    tm_import *import;
    tm_status status = prepare(desc, &ours, &import);
    if (status == TM_OK) status = import_parts(stream, &ours, import, out_array);
    free(import);
    return status;
}

tm_status tm_array_export(tm_stream *stream, const tm_import_desc *desc, const tm_array *from) {
    TM_REQUIRE(from);
    tm_import_desc ours;
    tm_import *import;
    tm_status status = prepare(desc, &ours, &import);
    if (status == TM_OK) status = export_parts(stream, &ours, from, import);
    free(import);
    return status;
}
