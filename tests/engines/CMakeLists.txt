# tests/python uses this too.
add_library(posing OBJECT posing.c)
target_include_directories(posing PUBLIC .)
target_link_libraries(posing PUBLIC tm_abi ${CMAKE_DL_LIBS})
target_compile_definitions(posing PRIVATE CPU_BACKEND="$<TARGET_FILE:tm_backend_cpu>")

if(NOT TARGET ggml-tm)
  return()
endif()

# These need no ggml at run time.
add_library(drain_log MODULE drain_log.c)
target_link_libraries(drain_log PRIVATE ${CMAKE_DL_LIBS})
add_library(mock_ggml MODULE mock_ggml.c)
target_link_libraries(mock_ggml PRIVATE ${CMAKE_DL_LIBS})
add_library(posing_backend MODULE posing_backend.c)
target_link_libraries(posing_backend PRIVATE posing)
set_target_properties(drain_log mock_ggml posing_backend
                      PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(name llama ggml ggml-base)
  find_library(TM_LIBRARY_${name} ${name} HINTS ${TM_GGML_INCLUDE_DIR}/../lib)
  list(APPEND llama_libraries ${TM_LIBRARY_${name}})
endforeach()
if(llama_libraries MATCHES NOTFOUND OR NOT TARGET tm_cmocka)
  tm_leave_out("the llama.cpp plugin's tests" "they need llama.cpp's libraries and cmocka")
  return()
endif()

add_executable(llama_compare llama_compare.c)
# side_by_side.py builds its own. This one is for the compiler's warnings and clang-tidy.
add_executable(llama_time ${PROJECT_SOURCE_DIR}/scripts/llama_time.c)
add_executable(ggml_test ggml/fixture.c ggml/main.c ggml/test_buffers.c ggml/test_graphs.c ggml/test_ops.c)
target_link_libraries(ggml_test PRIVATE tm_cmocka)
foreach(program llama_compare llama_time ggml_test)
  target_include_directories(${program} SYSTEM PRIVATE ${TM_GGML_INCLUDE_DIR})
  target_link_libraries(${program} PRIVATE ${llama_libraries} m)
  # A packaged llama.cpp brings its own C++ runtime, which the loader finds and the linker need not.
  target_link_options(${program} PRIVATE LINKER:--allow-shlib-undefined)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

add_test(NAME ggml-plugin COMMAND ggml_test $<TARGET_FILE:ggml-tm>)
add_test(NAME ggml-plugin-as-gpu COMMAND ggml_test $<TARGET_FILE:ggml-tm>)
set_tests_properties(ggml-plugin-as-gpu PROPERTIES ENVIRONMENT TM_BACKEND=$<TARGET_FILE:posing_backend>)
