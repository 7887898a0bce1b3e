foreach(library cjson cmocka mxml)
  if(NOT TARGET tm_${library})
    tm_leave_out(tm-conformance "lib${library} was not found (Debian: lib${library}-dev)")
    return()
  endif()
endforeach()

file(GLOB sources CONFIGURE_DEPENDS harness/*.c oracle/*.c cases/*.c)
add_executable(tm-conformance ${sources})
if(TM_SANITIZE)
  # These only work out inputs and answers, which under a sanitizer would take most of a run's time.
  file(GLOB arithmetic oracle/*.c)
  set_source_files_properties(${arithmetic} harness/judge.c harness/random.c harness/values.c harness/view.c
                              PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
endif()
target_include_directories(tm-conformance PRIVATE .)
target_link_libraries(tm-conformance PRIVATE tm_abi tm_cjson tm_cmocka tm_mxml Threads::Threads ${CMAKE_DL_LIBS} m)
set_target_properties(tm-conformance PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBEXECDIR}/tm)
install(TARGETS tm-conformance RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/tm)

if(TM_BUILD_TESTS)
  set(plain_cases "*")
  if(TM_SANITIZE)
    set(quick --quick)
    set(plain_cases "@(matmul/!(*/at-f32)|@(attention|dequantize|quantize|cast|softmax)/*)")
  endif()
  # Every engine falls back on the CPU backend, so it may decline no op.
  set(backend $<TARGET_FILE:tm_backend_cpu>)
  add_test(NAME conformance-cpu COMMAND tm-conformance ${quick} --require complete ${backend})
  # It uses every processor, and beside another test its threads would wait for each other at every op.
  set_tests_properties(conformance-cpu PROPERTIES RUN_SERIAL ON)
  add_test(NAME conformance-cpu-plain COMMAND tm-conformance --quick --filter ${plain_cases} ${backend})
  set_tests_properties(conformance-cpu-plain PROPERTIES ENVIRONMENT "TM_CPU_ISA=plain;OMP_NUM_THREADS=1")

  # For the pytest files here.
  add_executable(oracle_driver oracle_driver.c oracle/formats.c oracle/elements.c oracle/blocks.c
                               oracle/block_quantizers.c oracle/scales.c)
  target_link_libraries(oracle_driver PRIVATE tm_abi m)
  set_target_properties(oracle_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
