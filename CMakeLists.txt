cmake_minimum_required(VERSION 3.28)
project(oncesink VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
option(ONCESINK_GROUP_FILES "Compile a few files of each folder as one" ON)
option(ONCESINK_TESTS "Build the tests and the benchmarks' baselines" ON)

find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL 8.12 REQUIRED)
find_package(httplib 0.43 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(re2 REQUIRED)
find_package(simdjson REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
# Before 2.13.2, error events moved the consumer's position.
pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka>=2.13.2)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq>=14)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis>=1.1)
pkg_check_modules(rocksdb REQUIRED IMPORTED_TARGET rocksdb>=10)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)

# Designated initializers leave members to their defaults on purpose, and Abseil's status macros
# look like a dangling else.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-dangling-else)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  base/*.cc config/*.cc clients/*.cc record/*.cc idempotency/*.cc dedup/*.cc sinks/*.cc connector/*.cc)
list(FILTER sources EXCLUDE REGEX "/connector/cli/(main|command_line)\\.cc$")
add_custom_target(build_id BYPRODUCTS build_id.cc
  COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -P ${PROJECT_SOURCE_DIR}/packaging/build_id.cmake)

# Most of a file's compile time goes into the headers and templates that it shares with its
# neighbours. So a few files of one folder are compiled as one.
function(group_by_folder target)
  set(files_per_group 8)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ONCESINK_GROUP_FILES} UNITY_BUILD_MODE GROUP)
  get_target_property(files ${target} SOURCES)
  foreach(file IN LISTS files)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} folder)
    list(LENGTH seen_in_${folder} count)
    list(APPEND seen_in_${folder} ${file})
    math(EXPR group "${count} / ${files_per_group}")
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${folder}_${group})
  endforeach()
endfunction()

add_library(oncesink_dependencies INTERFACE)
target_link_libraries(oncesink_dependencies INTERFACE
  nlohmann_json::nlohmann_json re2::re2 simdjson::simdjson OpenSSL::SSL PkgConfig::hiredis
  CURL::libcurl protobuf::libprotobuf PkgConfig::xxhash httplib::httplib prometheus-cpp::core
  PkgConfig::rocksdb)
add_library(oncesink_headers INTERFACE)
target_include_directories(oncesink_headers INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(oncesink_headers INTERFACE
  absl::any_invocable absl::btree absl::check absl::cleanup absl::flat_hash_map absl::flat_hash_set
  absl::node_hash_map absl::random_random absl::status absl::status_macros absl::statusor absl::str_format
  absl::strings absl::synchronization absl::time Threads::Threads PkgConfig::libpq PkgConfig::rdkafka)

add_library(oncesink_core STATIC)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  # Optimizing takes long under sanitizers, and pays only where the fuzzers spend their time.
  set(fuzzed ${sources})
  list(FILTER fuzzed INCLUDE REGEX
    "/(config/[a-z_]+|record/[a-z_/]+|civil|text|codec[a-z_]*|ledger/(chunk|plan|rows|dead_letter))\\.cc$")
  list(REMOVE_ITEM sources ${fuzzed})
  add_library(oncesink_fuzzed OBJECT ${fuzzed})
  target_compile_options(oncesink_fuzzed PRIVATE -O1)
  target_link_libraries(oncesink_fuzzed PRIVATE oncesink_headers oncesink_dependencies)
  group_by_folder(oncesink_fuzzed)
  target_link_libraries(oncesink_core PRIVATE oncesink_fuzzed)
endif()
target_sources(oncesink_core PRIVATE ${sources})
group_by_folder(oncesink_core)
target_sources(oncesink_core PRIVATE ${PROJECT_BINARY_DIR}/build_id.cc)
target_precompile_headers(oncesink_core PRIVATE base/precompiled.h)
target_link_libraries(oncesink_core PUBLIC oncesink_headers PRIVATE oncesink_dependencies)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  target_sources(oncesink_core PRIVATE tests/sanitizers/visible_locks.cc)
endif()

# What users link, and the program itself. Only what include/ declares is exported.
add_library(oncesink_worker SHARED connector/cli/command_line.cc)
set_target_properties(oncesink_worker PROPERTIES OUTPUT_NAME oncesink EXPORT_NAME worker)
target_link_libraries(oncesink_worker PRIVATE oncesink_core CLI11::CLI11)
target_include_directories(oncesink_worker INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
add_executable(oncesink connector/cli/main.cc)
target_link_libraries(oncesink PRIVATE oncesink_worker)

if(ONCESINK_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench/baselines)
  # The contract tests are part of what is installed.
  include(packaging/install.cmake)
endif()
