# The operator generator runs in Python, so the C++ library too needs an interpreter to be built.
if(WHERRY_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

macro(wherry_require found name)
  if(NOT ${found})
    message(FATAL_ERROR "wherry needs ${name}. On Debian or Ubuntu:\n"
                        "  sudo apt-get install libdnnl-dev libhwy-dev libfmt-dev")
  endif()
endmacro()

# Under pip, a library that the system lacks comes from conda-forge. It comes alone, since a process
# holds one C++ runtime, and that is the system's; these versions ask nothing new of it.
macro(wherry_find name version package)
  if(NOT WHERRY_FETCH STREQUAL "always")
    find_package(${name} ${version} CONFIG QUIET)
  endif()
  if(NOT ${name}_FOUND AND NOT WHERRY_FETCH STREQUAL "never")
    message(STATUS "Fetching ${package} from conda-forge")
    set(fetched "${PROJECT_BINARY_DIR}/fetched/${name}")
    execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/packaging/fetch.py"
                            --alone "${fetched}" "${package}" TIMEOUT 120 ERROR_QUIET)
    find_package(${name} CONFIG QUIET PATHS "${fetched}" NO_DEFAULT_PATH)
  endif()
endmacro()

wherry_find(fmt 9 "fmt 9.1.*")
wherry_require(fmt_FOUND "fmt 9 or newer")
wherry_find(hwy "" "libhwy 1.1.*")
wherry_require(hwy_FOUND "Highway 1.0 or newer")
include(OneDnn)
