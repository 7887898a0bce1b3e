if(NOT TARGET tm_cjson)
  tm_leave_out("the tm command" "cJSON was not found (Debian: libcjson-dev)")
  return()
endif()

add_executable(tm_cli bench.c bench_cases.c bench_data.c bench_data_cases.c bench_model.c bench_paged_cases.c
                      bench_suite.c bench_sweep.c bench_timing.c cast.c conform.c formats.c list.c main.c output.c)
target_link_libraries(tm_cli PRIVATE tm tm_kit tm_cjson m)
file(RELATIVE_PATH to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH to_libexec ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR})
target_compile_definitions(tm_cli PRIVATE CONFORMANCE_FROM_BIN="${to_libexec}/tm/tm-conformance")
set_target_properties(tm_cli PROPERTIES OUTPUT_NAME tm INSTALL_RPATH "$ORIGIN/${to_lib}" BUILD_WITH_INSTALL_RPATH ON)
tm_export(tm_cli cli)
