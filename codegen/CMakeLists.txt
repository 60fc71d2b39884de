tilepp_add_library(codegen SOURCES
  atomics.cpp
  checks.cpp
  cuda.cpp
  declared_names.cpp
  expression.cpp
  hand_written_sources.cpp
  hardware.cpp
  helpers.cpp
  host_expression.cpp
  launcher.cpp
  launcher_files.cpp
  names.cpp
  tensor_memory.cpp
  USES tilepp_ir)

# Each exported source holds the text of these headers.
set(support)
foreach(header IN ITEMS failure_record.h launch_rules.h tensor_checks.h tensor_maps.h launcher_support.h)
  file(READ ${header} text)
  string(APPEND support "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
file(CONFIGURE OUTPUT generated/launcher_support_text.h @ONLY
  CONTENT "inline constexpr const char* launcher_support_text = R\"support(@support@)support\";\n")
set_source_files_properties(launcher_files.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)
