# Install rules, the CMake package, and CPack. An installation may be moved: the command finds its headers in ../include.

include(CMakePackageConfigHelpers)
set(package_folder lib/cmake/Tilepp)

# Builds what is installed, without the tests.
add_custom_target(tilepp_installable)

# Installs `target` and the project's libraries that it links, as tilepp::<name>.
function(tilepp_install_library target)
  get_target_property(exported ${target} EXPORT_NAME)
  if(exported)
    return()
  endif()
  string(REGEX REPLACE "^tilepp_" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT TileppTargets ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
  add_dependencies(tilepp_installable ${target})
  get_target_property(linked ${target} INTERFACE_LINK_LIBRARIES)
  string(REGEX MATCHALL "tilepp_[a-z_]+" linked "${linked}")
  foreach(library IN LISTS linked)
    tilepp_install_library(${library})
  endforeach()
endfunction()

tilepp_install_library(tilepp)
if(TARGET tilepp_cudart)
  tilepp_install_library(tilepp_cudart)
endif()
if(TARGET tilepp_command)
  set_target_properties(tilepp_command PROPERTIES INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
  install(TARGETS tilepp_command EXPORT TileppTargets RUNTIME DESTINATION bin)
  add_dependencies(tilepp_installable tilepp_command)
endif()
install(DIRECTORY include/tilepp DESTINATION include)
install(EXPORT TileppTargets NAMESPACE tilepp:: DESTINATION ${package_folder})

# A shared fmt goes by its soname, which outlasts its patch releases.
set(fmt_library $<TARGET_FILE:fmt::fmt>)
get_target_property(fmt_type fmt::fmt TYPE)
if(fmt_type STREQUAL SHARED_LIBRARY)
  set(fmt_library $<TARGET_SONAME_FILE:fmt::fmt>)
endif()
file(READ cmake/TileppConfig.cmake.in config)
string(CONFIGURE "${config}" config @ONLY)
file(GENERATE OUTPUT package/TileppConfig.cmake CONTENT "${config}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/TileppConfig.cmake.in)
write_basic_package_version_file(package/TileppConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES
  ${Tilepp_BINARY_DIR}/package/TileppConfig.cmake
  ${Tilepp_BINARY_DIR}/package/TileppConfigVersion.cmake
  cmake/TileppExporter.cpp.in
  cmake/TileppKernels.cmake
  cmake/TileppToolkit.cmake
  DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_PACKAGE_NAME tilepp)
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "A tile language for NVIDIA GPUs, in C++")
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
