# What every vendor's backend compiles, over its own driver.h and primitives.cuh.
set(gpu_dir ${CMAKE_CURRENT_LIST_DIR})
file(GLOB gpu_sources CONFIGURE_DEPENDS ${gpu_dir}/*.c)
file(GLOB gpu_kernel_files CONFIGURE_DEPENDS RELATIVE ${gpu_dir}/kernels ${gpu_dir}/kernels/*.cu)
list(TRANSFORM gpu_kernel_files REPLACE "[.]cu$" "")
set(gpu_chain_kernels chain_matvec chain_8 chain_16 chain_32 chain_64 chain_128)
set(gpu_chain_rows 0 8 16 32 64 128)

if(NOT TARGET tm_gpu_host)
  add_library(tm_gpu_host OBJECT EXCLUDE_FROM_ALL ${gpu_sources})
  target_include_directories(tm_gpu_host PUBLIC ${gpu_dir})
  target_link_libraries(tm_gpu_host PUBLIC tm_kit)
endif()
