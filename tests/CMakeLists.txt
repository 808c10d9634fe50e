find_package(GTest REQUIRED)

# Tests spend longer compiling than running.
add_compile_options(-O0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(test_support OBJECT ${support})
target_link_libraries(test_support PUBLIC oncesink_core GTest::gmock GTest::gmock_main re2::re2)

# unit_tests needs nothing; server_tests needs what ./dev up starts.
file(GLOB unit CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit_tests ${unit})
target_link_libraries(unit_tests PRIVATE test_support)

file(GLOB servers CONFIGURE_DEPENDS servers/*.cc)
add_executable(server_tests ${servers})
target_link_libraries(server_tests PRIVATE test_support)
