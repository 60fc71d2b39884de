add_executable(random_programs check.cpp generate.cpp main.cpp matrix_steps.cpp scene.cpp steps.cpp)
tilepp_configure(random_programs)
target_link_libraries(random_programs PRIVATE tilepp::tilepp)

add_test(NAME random.run COMMAND random_programs run 0 60)
add_test(NAME random.lower COMMAND random_programs lower 1000 150)
set_tests_properties(random.run random.lower PROPERTIES LABELS random TIMEOUT 600)
