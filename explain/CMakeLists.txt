tilepp_add_library(explain
  SOURCES
    explain.cpp
    kernel.cpp
    line_table.cpp
    occupancy.cpp
    page.cpp
    printable.cpp
    ptx.cpp
    simulate.cpp
    terminal.cpp
    wording.cpp
  USES tilepp_runtime)
target_link_libraries(tilepp_explain PRIVATE tilepp_codegen tilepp_lower tilepp_sim)
target_link_libraries(tilepp INTERFACE tilepp_explain)

# Each page holds the text of these files.
set(assets)
foreach(asset IN ITEMS page.css page.js pictures.js)
  file(READ ${asset} text)
  string(MAKE_C_IDENTIFIER ${asset} name)
  string(APPEND assets "inline constexpr const char* ${name} = R\"asset(${text})asset\";\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
endforeach()
file(CONFIGURE OUTPUT generated/page_assets.h @ONLY CONTENT "@assets@")
target_include_directories(tilepp_explain PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
