# Defines wherry::dnnl. -Ddnnl_ROOT=PREFIX (or the variable in the environment) picks an installation.
# Otherwise it is Intel's Python package where that is installed, and else the system's.
set(packaged_dnnl "")
if(NOT CMAKE_CROSSCOMPILING)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "from importlib.metadata import files
print(next(f for f in files('onednn-devel-cpu-gomp') if f.match('include/dnnl.h')).locate().resolve().parents[1])"
    OUTPUT_VARIABLE packaged_dnnl OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

# The files are looked for directly, since Debian's CMake package demands OpenCL's headers.
# They are not cached, since pip has a new environment for each build.
find_path(WHERRY_DNNL_INCLUDE oneapi/dnnl/dnnl.h NO_CACHE
          HINTS ${dnnl_ROOT} ENV dnnl_ROOT ${packaged_dnnl} "${dnnl_DIR}/../../.." PATH_SUFFIXES include)
wherry_require(WHERRY_DNNL_INCLUDE "oneDNN 2.6 or newer")
get_filename_component(dnnl_prefix "${WHERRY_DNNL_INCLUDE}" DIRECTORY)
find_library(WHERRY_DNNL_LIBRARY dnnl NO_CACHE HINTS "${dnnl_prefix}" PATH_SUFFIXES lib lib64)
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

add_library(wherry::dnnl SHARED IMPORTED)
set_target_properties(wherry::dnnl PROPERTIES IMPORTED_LOCATION "${WHERRY_DNNL_LIBRARY}"
                                              INTERFACE_INCLUDE_DIRECTORIES "${WHERRY_DNNL_INCLUDE}")
