# Runs tools/opgen over ops/*.yaml. It rewrites only the files that change, and since those are
# byproducts of a stamp, only they are compiled again.
set(WHERRY_GENERATED_DIR "${PROJECT_BINARY_DIR}/gen")
if(WHERRY_IN_TREE)
  set(WHERRY_STUB_DIR "${PROJECT_SOURCE_DIR}/python/wherry")
else()
  set(WHERRY_STUB_DIR "${PROJECT_BINARY_DIR}/stubs")
endif()
file(MAKE_DIRECTORY "${WHERRY_GENERATED_DIR}" "${WHERRY_STUB_DIR}")

file(GLOB declarations CONFIGURE_DEPENDS ops/*.yaml)
file(GLOB_RECURSE generator CONFIGURE_DEPENDS tools/opgen/*.py)

set(generated "${WHERRY_GENERATED_DIR}/generated")
set(WHERRY_GENERATED_SOURCES "${generated}/table.cpp")
set(generated_headers "${generated}/ops.h")
foreach(declaration IN LISTS declarations)
  get_filename_component(family "${declaration}" NAME_WE)
  list(APPEND WHERRY_GENERATED_SOURCES "${generated}/${family}.cpp")
  list(APPEND generated_headers "${generated}/kernels/${family}.h" "${generated}/api/${family}.h")
endforeach()

# The list is an input too, so that removing a family regenerates the table.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/declarations.txt" CONTENT "${declarations}")
add_custom_command(
  OUTPUT "${PROJECT_BINARY_DIR}/generate.stamp"
  BYPRODUCTS ${WHERRY_GENERATED_SOURCES} ${generated_headers} "${WHERRY_STUB_DIR}/_ops.pyi"
  COMMAND "${CMAKE_COMMAND}" -E env --modify PYTHONPATH=path_list_prepend:tools
          "${Python_EXECUTABLE}" -m opgen --ops ops --src src --out "${WHERRY_GENERATED_DIR}"
          --stub "${WHERRY_STUB_DIR}/_ops.pyi"
  COMMAND "${CMAKE_COMMAND}" -E touch "${PROJECT_BINARY_DIR}/generate.stamp"
  DEPENDS ${declarations} ${generator} "${PROJECT_BINARY_DIR}/declarations.txt"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMENT "Generating the operators"
  VERBATIM)
add_custom_target(generate DEPENDS "${PROJECT_BINARY_DIR}/generate.stamp")

# Generated code is glue between calls; optimizing it harder costs build time and gains nothing.
set_source_files_properties(${WHERRY_GENERATED_SOURCES}
                            PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O1>")
