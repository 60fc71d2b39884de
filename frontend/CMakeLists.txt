# Clang's own CMake package insists on every LLVM tool being installed, and this needs only two libraries.
set(hints /usr/lib/llvm-19 /usr/lib64/llvm19)
find_library(TILEPP_CLANG_LIBRARY NAMES clang-cpp PATHS ${hints} PATH_SUFFIXES lib lib64 NO_CMAKE_SYSTEM_PATH)
find_library(TILEPP_LLVM_LIBRARY NAMES LLVM-19 PATHS ${hints} PATH_SUFFIXES lib lib64 NO_CMAKE_SYSTEM_PATH)
find_path(TILEPP_CLANG_INCLUDE_DIR clang/AST/ASTContext.h PATHS ${hints} PATH_SUFFIXES include NO_CMAKE_SYSTEM_PATH)
find_path(TILEPP_CLANG_RESOURCE_DIR include/stddef.h PATHS ${hints} PATH_SUFFIXES lib/clang/19 NO_CMAKE_SYSTEM_PATH)
if(NOT (TILEPP_CLANG_LIBRARY AND TILEPP_LLVM_LIBRARY AND TILEPP_CLANG_INCLUDE_DIR AND TILEPP_CLANG_RESOURCE_DIR))
  message(FATAL_ERROR
    "The `tilepp` command needs Clang 19 (on Debian: libclang-19-dev libclang-cpp19-dev llvm-19-dev). Install it, add "
    "its folder to CMAKE_PREFIX_PATH, or pass -DTILEPP_BUILD_COMMAND=OFF for the embedded language alone.")
endif()
find_package(CLI11 REQUIRED)

add_library(tilepp_shared_clang INTERFACE)
target_link_libraries(tilepp_shared_clang INTERFACE ${TILEPP_CLANG_LIBRARY} ${TILEPP_LLVM_LIBRARY})

# Each archive stands before those that it needs.
set(archives
  clangTooling clangFrontend clangDriver clangParse clangSerialization clangSema clangAPINotes clangAnalysis
  clangASTMatchers clangEdit clangAST clangLex clangBasic clangSupport
  LLVMWindowsDriver LLVMOption LLVMFrontendOpenMP LLVMFrontendOffloading LLVMScalarOpts LLVMInstCombine
  LLVMAggressiveInstCombine LLVMTransformUtils LLVMAnalysis LLVMProfileData LLVMSymbolize LLVMDebugInfoBTF
  LLVMDebugInfoPDB LLVMDebugInfoMSF LLVMDebugInfoDWARF LLVMObject LLVMTextAPI LLVMMCParser LLVMIRReader LLVMAsmParser
  LLVMMC LLVMDebugInfoCodeView LLVMBitReader LLVMCore LLVMRemarks LLVMBitstreamReader LLVMBinaryFormat LLVMTargetParser
  LLVMSupport LLVMDemangle)
cmake_path(GET TILEPP_CLANG_LIBRARY PARENT_PATH archive_folder)
list(TRANSFORM archives REPLACE "(.+)" "${archive_folder}/lib\\1.a")
add_library(tilepp_static_clang INTERFACE)
target_link_libraries(tilepp_static_clang INTERFACE ${archives} -l:libz.so.1 -l:libzstd.so.1)

# A target that sets the property TILEPP_STATIC_CLANG runs where no Clang is installed.
add_library(tilepp_clang INTERFACE)
target_include_directories(tilepp_clang SYSTEM INTERFACE ${TILEPP_CLANG_INCLUDE_DIR})
target_link_libraries(tilepp_clang INTERFACE
  $<IF:$<BOOL:$<TARGET_PROPERTY:TILEPP_STATIC_CLANG>>,tilepp_static_clang,tilepp_shared_clang>)

tilepp_add_library(frontend
  SOURCES
    ast/calls.cpp
    ast/kernel.cpp
    ast/loops.cpp
    ast/objects.cpp
    ast/parsed_file.cpp
    ast/statements.cpp
    ast/syntax.cpp
    ast/values.cpp
    c_math.cpp
    carrier.cpp
    files.cpp
    memory.cpp
    operations.cpp
    options.cpp
    pointers.cpp
    translation.cpp
    undefined.cpp
    value.cpp
  USES tilepp_ops)
target_link_libraries(tilepp_frontend PRIVATE tilepp_clang)
set_property(SOURCE ast/parsed_file.cpp PROPERTY
  COMPILE_DEFINITIONS TILEPP_CLANG_RESOURCE_DIR="${TILEPP_CLANG_RESOURCE_DIR}")

# C++ cannot list a struct's fields, so the names of the options are read from the headers that define them.
set(option_headers options.h operation_options.h library.h)
list(TRANSFORM option_headers PREPEND ${Tilepp_SOURCE_DIR}/include/tilepp/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${option_headers})
set(option_names "")
foreach(header IN LISTS option_headers)
  file(READ ${header} text)
  string(REGEX REPLACE "\\[[a-z_0-9]+\\]" "" text "${text}")
  string(REGEX MATCHALL "\n  [A-Za-z_0-9:<>]+ [a-z_0-9]+ =" fields "${text}")
  list(TRANSFORM fields REPLACE ".* ([a-z_0-9]+) =" "X(\\1)")
  list(APPEND option_names ${fields})
endforeach()
list(REMOVE_DUPLICATES option_names)
list(JOIN option_names " " option_names)
file(CONFIGURE OUTPUT generated/option_names.h CONTENT "#pragma once\n#define TILEPP_OPTION_NAMES(X) @option_names@\n" @ONLY)
target_include_directories(tilepp_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

tilepp_add_library(commands
  SOURCES
    command/emit.cpp
    command/explain.cpp
    command/npy.cpp
    command/numbers.cpp
    command/overwrites.cpp
    command/report.cpp
    command/run.cpp
  USES tilepp_frontend tilepp::tilepp)
target_link_libraries(tilepp_commands PRIVATE tilepp_clang)

tilepp_add_library(command_line SOURCES command/command_line.cpp)
target_link_libraries(tilepp_command_line PRIVATE tilepp_commands CLI11::CLI11)
target_compile_definitions(tilepp_command_line PRIVATE TILEPP_VERSION="${Tilepp_VERSION}")

add_executable(tilepp_command command/main.cpp)
add_executable(tilepp::command ALIAS tilepp_command)
tilepp_configure(tilepp_command)
target_link_libraries(tilepp_command PRIVATE tilepp_command_line)
set_target_properties(tilepp_command PROPERTIES
  OUTPUT_NAME tilepp
  EXPORT_NAME command
  RUNTIME_OUTPUT_DIRECTORY $<1:${Tilepp_BINARY_DIR}/bin>
  INSTALL_RPATH_USE_LINK_PATH ON)
# The command looks for its headers in ../include, here as when installed.
file(CREATE_LINK ${Tilepp_SOURCE_DIR}/include ${Tilepp_BINARY_DIR}/include SYMBOLIC)

# These spend their time inside Clang's libraries, and are slow to optimize.
target_compile_options(tilepp_frontend PRIVATE -O0)
target_compile_options(tilepp_command_line PRIVATE -O0)
