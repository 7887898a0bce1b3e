include(${PROJECT_SOURCE_DIR}/cmake/libraries.cmake)

# The helpers that libtm and the backends link statically.
add_library(tm_kit STATIC
  kit/attention_rules.c
  kit/backend.c kit/binding.c kit/data_rules.c kit/error.c kit/indexer.c kit/loop.c kit/node.c kit/operand.c
  kit/overlap.c kit/placement.c kit/plane.c kit/program.c kit/rules.c kit/serial.c kit/shape.c kit/step.c kit/view.c)
target_include_directories(tm_kit PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tm_kit PUBLIC tm_abi m)
install(DIRECTORY include/tm TYPE INCLUDE)

add_library(tm SHARED
  lib/array.c lib/calls.c lib/compute.c lib/context.c lib/dlpack.c lib/elf_check.c lib/fold.c lib/formats.c
  lib/import.c lib/import_layouts.c lib/ledger.c lib/library.c lib/loose_plan.c lib/names.c lib/planes.c
  lib/registry.c lib/scalar.c lib/scalar_text.c lib/split.c lib/timeline.c lib/trace.c lib/trace_file.c lib/transfer.c
  lib/validate.c lib/vectors.c lib/view.c)
target_include_directories(tm PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tm PUBLIC tm_abi PRIVATE tm_kit Threads::Threads ${CMAKE_DL_LIBS})
if(TARGET tm_dlpack)
  target_link_libraries(tm PRIVATE $<BUILD_INTERFACE:tm_dlpack>)
endif()
set_target_properties(tm PROPERTIES VERSION 1.0.0 SOVERSION 1)

tm_export(tm_abi abi)
tm_export(tm_kit kit)
tm_export(tm tm)
if(TM_SANITIZE)
  # Their users need the sanitizers' run-time libraries too.
  target_link_options(tm_kit INTERFACE -fsanitize=${TM_SANITIZE})
  target_link_options(tm INTERFACE -fsanitize=${TM_SANITIZE})
endif()
