cmake_minimum_required(VERSION 3.25...4.0)
project(wherry VERSION 0.1.0 LANGUAGES C CXX)

option(WHERRY_PYTHON "Build the Python extension" ON)
option(WHERRY_IN_TREE "Put the extension and its stubs in python/wherry/" OFF)
option(WHERRY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(WHERRY_WERROR "Treat warnings as errors" OFF)
set(WHERRY_FETCH never CACHE STRING "When to fetch Highway and fmt: never, missing or always")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(Compiler)
include(Dependencies)
include(Generate)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS src/python/*.cpp)
list(REMOVE_ITEM core_sources ${binding_sources})

add_library(wherry_core STATIC ${core_sources} ${WHERRY_GENERATED_SOURCES})
add_library(wherry::core ALIAS wherry_core)
add_dependencies(wherry_core generate)
set_target_properties(wherry_core PROPERTIES EXPORT_NAME core)
target_compile_features(wherry_core PUBLIC cxx_std_20)
target_include_directories(
  wherry_core PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>"
                     "$<BUILD_INTERFACE:${WHERRY_GENERATED_DIR}>"
                     "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/wherry>")
target_link_libraries(
  wherry_core
  PUBLIC fmt::fmt OpenMP::OpenMP_CXX Threads::Threads
  PRIVATE wherry::dnnl hwy::hwy ${CMAKE_DL_LIBS})
wherry_warnings(wherry_core)
wherry_precompile(wherry_core)

if(WHERRY_PYTHON AND binding_sources)
  include(Extension)
endif()
if(NOT SKBUILD)
  include(InstallCore)
  include(CppTests)
  # examples/cpp is a project of its own. As a target here, it gets compile commands for the linter.
  add_executable(spirals EXCLUDE_FROM_ALL examples/cpp/spirals.cpp)
  target_link_libraries(spirals PRIVATE wherry::core)
endif()
