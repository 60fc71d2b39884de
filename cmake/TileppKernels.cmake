# Functions that export kernels, and compile the exports, while a project builds. Each adds to <target>, which becomes a
# static library if it does not exist yet. Sources are read with the target's include directories and definitions.
#
# With SIMULATED, the target links the stand-in CUDA runtime, tilepp::cudart, and so runs on the simulator.

# tilepp_add_kernels(<target> SOURCES <file>... ARCHS <arch>... [KERNELS <kernel>...]
#                    [DEPENDENT_LAUNCH never|within-call|across-calls] [NVCC_FLAGS <flag>...] [SIMULATED])
#
# Exports each annotated source <name>.cpp. Code that uses the target includes "<name>.h".
#
# KERNELS are as for `tilepp export --kernel`, and go with a single source. Without them, all kernels are exported.
function(tilepp_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SIMULATED" "DEPENDENT_LAUNCH" "SOURCES;ARCHS;KERNELS;NVCC_FLAGS")
  list(LENGTH arg_SOURCES source_count)
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES OR NOT arg_ARCHS)
    message(FATAL_ERROR "write tilepp_add_kernels(${target} SOURCES <file>... ARCHS <arch>...), with archs such as sm_90a")
  elseif(arg_KERNELS AND source_count GREATER 1)
    message(FATAL_ERROR "tilepp_add_kernels: KERNELS go with one source; call it once for each")
  elseif(NOT TARGET tilepp::command)
    message(FATAL_ERROR "tilepp_add_kernels needs the `tilepp` command; build Tilepp with TILEPP_BUILD_COMMAND=ON")
  endif()
  _tilepp_prepare_target()

  list(TRANSFORM arg_KERNELS PREPEND --kernel=)
  list(TRANSFORM arg_DEPENDENT_LAUNCH PREPEND --dependent-launch=)
  list(TRANSFORM arg_ARCHS PREPEND --arch= OUTPUT_VARIABLE arch_flags)
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM LAST_ONLY name)
    set(stem ${folder}/${name})
    add_custom_command(OUTPUT ${stem}.cu ${stem}.h
      COMMAND tilepp::command export ${source} ${arg_KERNELS} ${arg_DEPENDENT_LAUNCH} ${arch_flags} -o ${folder}
              --depfile ${stem}.d --
              "-I$<JOIN:${includes},;-I>" "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>"
      DEPENDS ${source} tilepp::command
      DEPFILE ${stem}.d
      COMMENT "Exporting the kernels of ${name}"
      COMMAND_EXPAND_LISTS VERBATIM)
    _tilepp_compile_export(${name})
  endforeach()
endfunction()

# tilepp_add_programs(<target> HEADERS <file>... PROGRAMS <[function=]expression>... ARCHS <arch>... [NAME <name>]
#                     [LIBRARIES <library>...] [NVCC_FLAGS <flag>...] [SIMULATED])
#
# Exports programs of the embedded language. Each expression is C++ that gives a tilepp::Program, from what the HEADERS
# declare and they or the LIBRARIES define. Code that uses the target includes "<name>.h", by default "<target>.h".
function(tilepp_add_programs target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SIMULATED" "NAME" "HEADERS;PROGRAMS;ARCHS;LIBRARIES;NVCC_FLAGS")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_HEADERS OR NOT arg_PROGRAMS OR NOT arg_ARCHS)
    message(FATAL_ERROR "write tilepp_add_programs(${target} HEADERS <file>... PROGRAMS <expression>... ARCHS <arch>...)")
  endif()
  _tilepp_prepare_target()

  set(name ${target})
  if(arg_NAME)
    set(name ${arg_NAME})
  endif()
  set(include_lines "")
  foreach(header IN LISTS arg_HEADERS)
    cmake_path(ABSOLUTE_PATH header NORMALIZE)
    string(APPEND include_lines "#include \"${header}\"\n")
  endforeach()
  set(program_lines "")
  foreach(program IN LISTS arg_PROGRAMS)
    if(program MATCHES "^([A-Za-z_][A-Za-z_0-9]*) *=([^=].*)")
      string(APPEND program_lines "  tilepp_add(${CMAKE_MATCH_2}, \"${CMAKE_MATCH_1}\");\n")
    else()
      string(APPEND program_lines "  tilepp_add(${program});\n")
    endif()
  endforeach()
  list(JOIN arg_ARCHS "\", \"" archs)

  set(stem ${folder}/${name})
  set(exporter ${target}_export_${name})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/TileppExporter.cpp.in ${stem}_exporter.cpp @ONLY)
  add_executable(${exporter} EXCLUDE_FROM_ALL ${stem}_exporter.cpp)
  target_link_libraries(${exporter} PRIVATE ${arg_LIBRARIES} tilepp::tilepp)
  # The folder of the exports stays out, so that "<name>.h" cannot hide a header of the user's.
  target_include_directories(${exporter} PRIVATE "$<FILTER:${includes},EXCLUDE,\\.tilepp$>")
  target_compile_definitions(${exporter} PRIVATE ${definitions})
  add_custom_command(OUTPUT ${stem}.cu ${stem}.h
    COMMAND ${exporter} ${folder}
    DEPENDS ${exporter}
    COMMENT "Exporting the programs of ${name}"
    VERBATIM)
  _tilepp_compile_export(${name})
endfunction()

# Makes or extends the caller's `target`, and sets its `folder`, `includes` and `definitions`.
macro(_tilepp_prepare_target)
  tilepp_find_toolkit(REQUIRED)
  if(NOT CUDAToolkit_NVCC_EXECUTABLE)
    message(FATAL_ERROR "compiling the exports of ${target} needs nvcc; set CUDAToolkit_ROOT to a Toolkit that has it")
  elseif(arg_SIMULATED AND NOT TARGET tilepp::cudart)
    message(FATAL_ERROR "SIMULATED needs tilepp::cudart; build Tilepp with a Toolkit that has nvcc")
  endif()
  if(NOT TARGET ${target})
    add_library(${target} STATIC)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  if(arg_SIMULATED)
    target_link_libraries(${target} PUBLIC tilepp::cudart)
    list(APPEND arg_NVCC_FLAGS --no-compress)  # The simulator reads only PTX that is not compressed.
  else()
    target_link_libraries(${target} PUBLIC CUDA::cudart)
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.tilepp)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
  set(includes $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  set(definitions $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
endmacro()

# Compiles <name>.cu of the caller's `folder` into its `target`.
function(_tilepp_compile_export name)
  list(TRANSFORM arg_ARCHS REPLACE "^sm_(.*)" "-gencode=arch=compute_\\1,code=[sm_\\1,compute_\\1]"
    OUTPUT_VARIABLE gencode_flags)
  set(stem ${folder}/${name})
  # Only the export knows which PTX suits later GPUs, and its header gives the flags for that.
  add_custom_command(OUTPUT ${stem}.o
    BYPRODUCTS ${stem}.flags
    COMMAND sed -n "s|^//   nvcc ||w ${stem}.flags" ${stem}.h
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 -O2 -lineinfo -Xcompiler=-fPIC ${gencode_flags}
            --options-file ${target}.tilepp/${name}.flags ${arg_NVCC_FLAGS} -c ${stem}.cu -o ${stem}.o
    DEPENDS ${stem}.cu ${stem}.h
    COMMENT "Compiling the kernels of ${name}"
    VERBATIM)
  target_sources(${target} PRIVATE ${stem}.o ${stem}.h)
endfunction()
