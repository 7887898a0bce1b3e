set(portable_loops isa/blocks.c isa/codecs.c isa/loops.c)
tm_add_module(tm_backend_cpu tm_backend_entry_v1
  backend.c buffer.c device.c fuse.c memory.c passes.c plan.c stream.c team.c waiting.c
  isa/bands.c isa/plain.c isa/select.c ${portable_loops}
  ops/attention.c ops/compare.c ops/copy.c ops/elementwise.c ops/experts.c ops/kernel.c ops/line.c ops/matmul.c
  ops/multiply.c ops/norm.c ops/packed.c ops/paged_write.c ops/planes.c ops/quantize.c ops/reduce.c ops/rope.c
  ops/row.c ops/rows.c ops/scaled.c ops/scan.c ops/softmax.c ops/terms.c ops/top_k.c)
target_link_libraries(tm_backend_cpu PRIVATE tm_kit Threads::Threads ${CMAKE_DL_LIBS})
# The threads of a stream that the host never destroys outlive dlclose, so their code must stay mapped.
target_link_options(tm_backend_cpu PRIVATE LINKER:-z,nodelete)
# Nothing reads the floating-point flags, and keeping them exact stops loops with conditions from vectorizing.
set(vectorizing -fopenmp-simd -fno-trapping-math)
target_compile_options(tm_backend_cpu PRIVATE ${vectorizing})

# Compiles the inner loops for one of x86's instruction sets, with any SOURCES that only it has.
function(add_instruction_set name)
  cmake_parse_arguments(PARSE_ARGV 1 set "" "" "OPTIONS;SOURCES")
  add_library(tm_cpu_${name} OBJECT ${portable_loops} ${set_SOURCES}
              isa/x86/float.c isa/x86/panel.c isa/x86/panel_float.c isa/x86/panel_scaled.c isa/x86/quantize.c
              isa/x86/scaled.c isa/x86/stream.c isa/x86/table.c)
  target_link_libraries(tm_cpu_${name} PRIVATE tm_kit)
  target_compile_options(tm_cpu_${name} PRIVATE ${vectorizing} -mavx2 -mfma -mf16c ${set_OPTIONS})
  target_link_libraries(tm_backend_cpu PRIVATE tm_cpu_${name})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 OPTIONS -DCPU_AVX2 SOURCES isa/x86/decode.c isa/x86/stream_scaled.c)
  target_compile_definitions(tm_backend_cpu PRIVATE CPU_HAS_AVX2)

  # These take as long to compile as AVX2's loops, and are only there for speed.
  string(COMPARE NOTEQUAL "${CMAKE_BUILD_TYPE}" Debug is_for_speed)
  option(TM_CPU_AVX512 "Build the CPU backend's loops for AVX-512 and AMX" ${is_for_speed})
  include(CheckCCompilerFlag)
  check_c_compiler_flag(-mamx-bf16 TM_COMPILER_HAS_AMX)
  if(TM_CPU_AVX512 AND TM_COMPILER_HAS_AMX)
    add_instruction_set(avx512 SOURCES isa/x86/amx.c
                        OPTIONS -DCPU_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mamx-tile -mamx-bf16)
    target_compile_definitions(tm_backend_cpu PRIVATE CPU_HAS_AVX512)
  elseif(TM_CPU_AVX512)
    tm_leave_out("the CPU backend's AVX-512 and AMX loops" "they need GCC 11 or Clang 12")
  endif()
endif()
