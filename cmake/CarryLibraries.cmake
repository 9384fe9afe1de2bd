# Run at install time: copies the libraries that `module` needs into wherry/_lib.
#
# They keep their names. The loader then shares one libgomp.so.1 between wherry and PyTorch,
# whichever comes first; a renamed copy would be a second thread pool.
file(
  GET_RUNTIME_DEPENDENCIES
  MODULES "${module}"
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
set(folder "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/wherry/_lib")
file(MAKE_DIRECTORY "${folder}")
foreach(library IN LISTS libraries)
  get_filename_component(name "${library}" NAME)
  message(STATUS "Carrying ${library}")
  file(COPY_FILE "${library}" "${folder}/${name}")
endforeach()
