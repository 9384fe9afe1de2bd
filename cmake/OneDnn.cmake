# Defines wherry::dnnl. -Ddnnl_ROOT=PREFIX (or the variable in the environment) picks an installation.
#
# The files are looked for directly, since Debian's CMake package demands OpenCL's headers.
find_path(WHERRY_DNNL_INCLUDE oneapi/dnnl/dnnl.h
          HINTS ${dnnl_ROOT} ENV dnnl_ROOT "${dnnl_DIR}/../../.." PATH_SUFFIXES include)
wherry_require(WHERRY_DNNL_INCLUDE "oneDNN 2.6 or newer")
get_filename_component(dnnl_prefix "${WHERRY_DNNL_INCLUDE}" DIRECTORY)
find_library(WHERRY_DNNL_LIBRARY dnnl HINTS "${dnnl_prefix}" PATH_SUFFIXES lib lib64)
wherry_require(WHERRY_DNNL_LIBRARY "oneDNN 2.6 or newer")

file(STRINGS "${WHERRY_DNNL_INCLUDE}/oneapi/dnnl/dnnl_version.h" dnnl_version
     REGEX "define DNNL_VERSION_(MAJOR|MINOR)")
string(REGEX MATCHALL "[0-9]+" dnnl_version "${dnnl_version}")
list(JOIN dnnl_version "." dnnl_version)
if(dnnl_version VERSION_LESS 2.6)
  message(FATAL_ERROR "wherry needs oneDNN 2.6 or newer, and ${dnnl_prefix} has ${dnnl_version}")
endif()
file(STRINGS "${WHERRY_DNNL_INCLUDE}/oneapi/dnnl/dnnl_config.h" dnnl_openmp
     REGEX "define DNNL_CPU_THREADING_RUNTIME DNNL_RUNTIME_OMP")
if(NOT dnnl_openmp)
  message(FATAL_ERROR "wherry needs a oneDNN built for OpenMP, and the one in ${dnnl_prefix} is not")
endif()
message(STATUS "Using oneDNN ${dnnl_version}: ${WHERRY_DNNL_LIBRARY}")

# A conda environment brings its own libstdc++ and OpenMP runtime, but a process holds one of each,
# and NumPy or PyTorch may have loaded theirs first. So the build links a copy of the library that
# stands apart from those. Where the system's libstdc++ lacks the newest symbol version that the
# library asks for, a forwarding library in between supplies it.
function(wherry_detach_dnnl source copy)
  find_program(WHERRY_PATCHELF patchelf REQUIRED)
  get_filename_component(folder "${copy}" DIRECTORY)
  file(MAKE_DIRECTORY "${folder}")
  file(COPY_FILE "${source}" "${copy}.part")

  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles(
    "extern \"C\" void __cxa_call_terminate(void*); int main() { __cxa_call_terminate(nullptr); }"
    WHERRY_HAVE_CALL_TERMINATE)
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${source}" OUTPUT_VARIABLE headers
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "(GLIBCXX|CXXABI)_[0-9.]+" versions "${headers}")
  if("CXXABI_1.3.15" IN_LIST versions AND NOT WHERRY_HAVE_CALL_TERMINATE)
    list(REMOVE_ITEM versions "CXXABI_1.3.15")
    set(script "CXXABI_1.3.15 { global: __cxa_call_terminate; local: *; };\n")
    foreach(version IN LISTS versions)
      string(APPEND script "${version} {};\n")
    endforeach()
    file(WRITE "${PROJECT_BINARY_DIR}/cxxabi.map" "${script}")
    execute_process(
      COMMAND "${CMAKE_CXX_COMPILER}" -shared -fPIC -O2 "${PROJECT_SOURCE_DIR}/cmake/cxxabi.cpp"
              "-Wl,--version-script=${PROJECT_BINARY_DIR}/cxxabi.map"
              -Wl,-soname,libwherry_cxxabi.so -o "${folder}/libwherry_cxxabi.so"
      COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND "${WHERRY_PATCHELF}" --replace-needed libstdc++.so.6
                            libwherry_cxxabi.so "${copy}.part" COMMAND_ERROR_IS_FATAL ANY)
  endif()
  execute_process(COMMAND "${WHERRY_PATCHELF}" --force-rpath --set-rpath "$ORIGIN" "${copy}.part"
                  COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME "${copy}.part" "${copy}")
endfunction()

set(dnnl_library "${WHERRY_DNNL_LIBRARY}")
if(EXISTS "${dnnl_prefix}/conda-meta")
  string(REGEX MATCH "^[0-9]+" dnnl_major "${dnnl_version}")
  set(WHERRY_DNNL_COPY_DIR "${PROJECT_BINARY_DIR}/onednn-${dnnl_version}")
  set(dnnl_library "${WHERRY_DNNL_COPY_DIR}/libdnnl.so.${dnnl_major}")
  if("${WHERRY_DNNL_LIBRARY}" IS_NEWER_THAN "${dnnl_library}")
    wherry_detach_dnnl("${WHERRY_DNNL_LIBRARY}" "${dnnl_library}")
  endif()
endif()

add_library(wherry::dnnl SHARED IMPORTED)
set_target_properties(wherry::dnnl PROPERTIES IMPORTED_LOCATION "${dnnl_library}"
                                              INTERFACE_INCLUDE_DIRECTORIES "${WHERRY_DNNL_INCLUDE}")
