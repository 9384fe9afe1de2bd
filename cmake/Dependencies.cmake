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

find_package(fmt 9 CONFIG QUIET)
wherry_require(fmt_FOUND "fmt 9 or newer")
find_package(hwy CONFIG QUIET)
wherry_require(hwy_FOUND "Highway 1.0 or newer")
include(OneDnn)
