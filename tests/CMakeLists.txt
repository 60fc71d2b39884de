# One folder a component.
add_subdirectory(ir)
add_subdirectory(sim)
add_subdirectory(kernels)
add_subdirectory(dsl)
