# One folder a component.
add_subdirectory(ir)
