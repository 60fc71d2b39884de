# One folder a component.
