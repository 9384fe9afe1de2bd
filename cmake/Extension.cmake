# The module wherry._C, its stub, and what a wheel holds of them.
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_C NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_C PRIVATE wherry::core)
wherry_warnings(_C)
wherry_precompile(_C)
target_link_options(_C PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
# auditwheel follows these paths to the libraries that it puts in the wheel.
# They are named, since INSTALL_RPATH_USE_LINK_PATH leaves out what lies inside the checkout.
foreach(library fmt::fmt hwy::hwy wherry::dnnl)
  set_property(TARGET _C APPEND PROPERTY INSTALL_RPATH "$<TARGET_FILE_DIR:${library}>")
endforeach()
if(WHERRY_IN_TREE)
  set_target_properties(_C PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/wherry")
endif()

add_custom_command(
  OUTPUT "${WHERRY_STUB_DIR}/_C.pyi"
  COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/make_stub.py" "$<TARGET_FILE:_C>"
          "${WHERRY_STUB_DIR}/_C.pyi"
  DEPENDS _C "${PROJECT_SOURCE_DIR}/tools/make_stub.py"
  VERBATIM)

if(SKBUILD)
  add_custom_target(stubs ALL DEPENDS "${WHERRY_STUB_DIR}/_C.pyi")
  install(TARGETS _C LIBRARY DESTINATION wherry)
  install(FILES "${WHERRY_STUB_DIR}/_C.pyi" "${WHERRY_STUB_DIR}/_ops.pyi" DESTINATION wherry)
else()
  add_custom_target(stubs DEPENDS "${WHERRY_STUB_DIR}/_C.pyi")
endif()
