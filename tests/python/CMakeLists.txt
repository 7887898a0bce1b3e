add_library(posing_gpu MODULE posing_gpu.c)
target_link_libraries(posing_gpu PRIVATE posing)
set_target_properties(posing_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
