# One folder a component.
add_subdirectory(ir)
add_subdirectory(sim)
add_subdirectory(kernels)
add_subdirectory(dsl)
add_subdirectory(runtime)
add_subdirectory(export)
