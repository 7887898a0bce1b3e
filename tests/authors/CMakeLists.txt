set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# test_guide.py builds these two as their users do. Here they get the project's warnings and sanitizers.
add_executable(dlopen_host ${PROJECT_SOURCE_DIR}/examples/dlopen_host.c)
target_link_libraries(dlopen_host PRIVATE tm_abi ${CMAKE_DL_LIBS})
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/plugins/template/*.c)
add_library(tm_backend_template MODULE ${sources})
target_compile_definitions(tm_backend_template PRIVATE BACKEND_NAME="template" BACKEND_VERSION="0")
target_link_libraries(tm_backend_template PRIVATE tm_kit)

add_library(broken_backend MODULE broken/backend.c broken/calls.c broken/ops.c broken/queue.c)
target_link_libraries(broken_backend PRIVATE tm_kit ${CMAKE_DL_LIBS})
target_compile_options(broken_backend PRIVATE -O1)
