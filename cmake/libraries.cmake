# The libraries that only some parts need. Each is a target if it was found.

# Makes the target tm_`name`, from the cache variables TM_`NAME`_INCLUDE_DIR and TM_`NAME`_LIBRARY.
function(tm_find_library name header)
  string(TOUPPER TM_${name} variable)
  find_path(${variable}_INCLUDE_DIR ${header})
  find_library(${variable}_LIBRARY ${name})
  if(${variable}_INCLUDE_DIR AND ${variable}_LIBRARY)
    add_library(tm_${name} INTERFACE)
    target_include_directories(tm_${name} SYSTEM INTERFACE ${${variable}_INCLUDE_DIR})
    target_link_libraries(tm_${name} INTERFACE ${${variable}_LIBRARY})
  endif()
endfunction()

tm_find_library(cjson cjson/cJSON.h)
tm_find_library(cmocka cmocka.h)
tm_find_library(mxml mxml.h)

# The codes of the 8, 6 and 4-bit floats came with DLPack 1.1.
find_path(TM_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(EXISTS ${TM_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h)
  file(STRINGS ${TM_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h lines REGEX "^#define DLPACK_M[A-Z]+_VERSION ")
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . dlpack_version)
endif()
if(dlpack_version VERSION_GREATER_EQUAL 1.1 AND dlpack_version VERSION_LESS 2)
  add_library(tm_dlpack INTERFACE)
  target_include_directories(tm_dlpack SYSTEM INTERFACE ${TM_DLPACK_INCLUDE_DIR})
  target_compile_definitions(tm_dlpack INTERFACE TM_WITH_DLPACK)
else()
  tm_leave_out("DLPack" "dlpack/dlpack.h of version 1.1 or later was not found (set TM_DLPACK_INCLUDE_DIR)")
endif()
