# Flags for every target. Nothing depends on the build machine's CPU: kernels dispatch at run time.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The hot loops are vectorized by hand, so -O3 would only add build time.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# Neither flag changes a result; they let loops with square roots and comparisons be vectorized.
add_compile_options(-fno-math-errno -fno-trapping-math -pipe)

if(WHERRY_SANITIZE)
  add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined
                      -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

find_program(WHERRY_CCACHE ccache)
if(WHERRY_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, other checkouts and pip's copies of this one share the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
                                  CCACHE_SLOPPINESS=pch_defines,time_macros "${WHERRY_CCACHE}")
endif()

# Reading these takes nearly half of the time that a source file does.
function(wherry_precompile target)
  target_precompile_headers(
    ${target} PRIVATE <fmt/format.h> <algorithm> <array> <atomic> <chrono> <cmath> <functional> <map>
    <memory> <mutex> <numeric> <optional> <span> <string> <unordered_map> <variant> <vector>)
endfunction()

function(wherry_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  # GCC 12 reports an impossible overlap inside std::string's operator+.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  if(WHERRY_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()
