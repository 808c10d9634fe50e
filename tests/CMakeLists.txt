find_package(GTest REQUIRED)

# Tests spend longer compiling than running.
add_compile_options(-O0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(test_support OBJECT support/sink_contract.cc)
target_link_libraries(test_support PUBLIC oncesink_core GTest::gmock re2::re2)

add_library(oncesink_contract_tests SHARED support/custom_contract.cc support/store_contract.cc)
set_target_properties(oncesink_contract_tests PROPERTIES EXPORT_NAME contract_tests LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(oncesink_contract_tests PRIVATE test_support)
target_include_directories(oncesink_contract_tests INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

file(GLOB simulation CONFIGURE_DEPENDS simulation/*.cc)
list(FILTER simulation EXCLUDE REGEX "main\\.cc$")
add_library(simulation STATIC ${simulation})
group_by_folder(simulation)
target_compile_options(simulation PRIVATE $<$<CONFIG:Release>:-O2>)
target_precompile_headers(simulation PRIVATE ../base/precompiled.h)
target_link_libraries(simulation PUBLIC oncesink_core)
add_executable(simulate simulation/main.cc)
target_link_libraries(simulate PRIVATE simulation CLI11::CLI11)
add_executable(audit simulation/audit_main.cc)
target_link_libraries(audit PRIVATE simulation nlohmann_json::nlohmann_json)

# unit_tests needs nothing; server_tests needs what ./dev up starts.
file(GLOB unit CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit_tests ${unit})
group_by_folder(unit_tests)
target_precompile_headers(unit_tests PRIVATE ../base/precompiled.h <gmock/gmock.h>)
target_link_libraries(unit_tests PRIVATE simulation test_support GTest::gmock_main)

file(GLOB servers CONFIGURE_DEPENDS servers/*.cc)
add_executable(server_tests ${servers})
group_by_folder(server_tests)
target_link_libraries(server_tests PRIVATE test_support GTest::gmock_main)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz fuzz/fuzz.cc)
  target_link_libraries(fuzz PRIVATE oncesink_core)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

# The example of a user's own sink, so that each build and the linters see it.
add_library(oncesink::worker ALIAS oncesink_worker)
add_library(oncesink::contract_tests ALIAS oncesink_contract_tests)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/sqlite-sink sqlite-sink)
