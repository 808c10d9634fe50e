find_package(GTest REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB simulation CONFIGURE_DEPENDS simulation/*.cc)
list(FILTER simulation EXCLUDE REGEX "main\\.cc$")
add_library(simulation STATIC ${simulation})
group_by_folder(simulation)
target_link_libraries(simulation PUBLIC oncesink_connector oncesink_dependencies)
add_executable(simulate simulation/main.cc)
target_link_libraries(simulate PRIVATE simulation CLI11::CLI11)
add_executable(audit simulation/audit_main.cc)
target_link_libraries(audit PRIVATE simulation)
foreach(target simulation simulate audit)
  target_compile_options(${target} PRIVATE ${light_optimization})
  target_precompile_headers(${target} REUSE_FROM oncesink_connector)
endforeach()

# The rest spend longer compiling than running.
add_compile_options(-O0)

add_library(test_support OBJECT support/sink_contract.cc)
target_link_libraries(test_support PUBLIC oncesink_connector oncesink_dependencies GTest::gmock)
target_precompile_headers(test_support PRIVATE
  ${common_headers} [["connector/task/task.h"]] [["tests/support/testing.h"]])

add_library(oncesink_contract_tests SHARED support/custom_contract.cc support/store_contract.cc)
group_by_folder(oncesink_contract_tests)
set_target_properties(oncesink_contract_tests PROPERTIES EXPORT_NAME contract_tests LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(oncesink_contract_tests PRIVATE test_support)
target_include_directories(oncesink_contract_tests INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# unit_tests needs nothing; server_tests needs what ./dev up starts.
file(GLOB unit CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit_tests ${unit})
group_by_folder(unit_tests)
target_link_libraries(unit_tests PRIVATE simulation test_support GTest::gmock_main)

file(GLOB servers CONFIGURE_DEPENDS servers/*.cc)
add_executable(server_tests ${servers})
group_by_folder(server_tests)
target_link_libraries(server_tests PRIVATE test_support GTest::gmock_main)

foreach(target oncesink_contract_tests unit_tests server_tests)
  target_precompile_headers(${target} REUSE_FROM test_support)
endforeach()

add_library(json_stand_in MODULE support/json_stand_in.cc)
set_target_properties(json_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  add_executable(fuzz fuzz/fuzz.cc fuzz/lakehouse.cc)
  target_link_libraries(fuzz PRIVATE oncesink_connector re2::re2)
  target_compile_options(fuzz PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

# The example of a user's own sink, so that each build and the linters see it.
add_library(oncesink::worker ALIAS oncesink_worker)
add_library(oncesink::contract_tests ALIAS oncesink_contract_tests)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/sqlite-sink sqlite-sink)
