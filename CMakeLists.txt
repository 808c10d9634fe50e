cmake_minimum_required(VERSION 3.28)
project(oncesink VERSION 0.2.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
set(ONCESINK_FILES_PER_GROUP 14 CACHE STRING "So many files of a folder are compiled as one")
option(ONCESINK_TESTS "Build the tests and the benchmarks' baselines" ON)

find_package(absl REQUIRED)
find_package(aws-c-auth REQUIRED)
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
pkg_check_modules(libpqxx REQUIRED IMPORTED_TARGET libpqxx>=8)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis>=1.1)
pkg_check_modules(rocksdb REQUIRED IMPORTED_TARGET rocksdb>=10)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)

# Designated initializers leave members to their defaults on purpose, and Abseil's status macros
# look like a dangling else.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-dangling-else)

# Programs get this flag too, and not -fPIE, so that they can share the libraries' precompiled headers.
add_compile_options(-fPIC)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_compile_options(-Wthread-safety)
  # Or ccache could not keep a precompiled header.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
else()
  # By default GCC looks only at the main file, which a group's files are not.
  add_compile_options(-Wunused-const-variable=2)
  # GCC spends a tenth of its time collecting its own garbage, unless it may first fill 1 GiB.
  add_compile_options(--param=ggc-min-heapsize=1048576)
endif()

add_custom_target(build_id BYPRODUCTS build_id.cc
  COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -P ${PROJECT_SOURCE_DIR}/tools/packaging/build_id.cmake)

# Most of a file's compile time goes into the headers and templates that it shares with its
# neighbours. So a few files of one folder are compiled as one.
function(group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(files ${target} SOURCES)
  foreach(file IN LISTS files)
    cmake_path(ABSOLUTE_PATH file)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} folder)
    list(LENGTH seen_in_${folder} count)
    list(APPEND seen_in_${folder} ${file})
    math(EXPR group "${count} / ${ONCESINK_FILES_PER_GROUP}")
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${folder}_${group})
  endforeach()
endfunction()

add_library(oncesink_dependencies INTERFACE)
target_link_libraries(oncesink_dependencies INTERFACE
  nlohmann_json::nlohmann_json re2::re2 simdjson::simdjson OpenSSL::SSL PkgConfig::hiredis
  CURL::libcurl protobuf::libprotobuf PkgConfig::xxhash httplib::httplib prometheus-cpp::core
  PkgConfig::rocksdb PkgConfig::libpqxx AWS::aws-c-auth)
add_library(oncesink_headers INTERFACE)
target_include_directories(oncesink_headers INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(oncesink_headers INTERFACE
  absl::any_invocable absl::btree absl::check absl::cleanup absl::flat_hash_map absl::flat_hash_set
  absl::node_hash_map absl::random_random absl::status absl::status_macros absl::statusor absl::str_format
  absl::strings absl::synchronization absl::time Threads::Threads PkgConfig::libpq PkgConfig::rdkafka)

# A change to one of these headers rebuilds nearly all that uses them anyway.
set(common_headers ${PROJECT_SOURCE_DIR}/base/precompiled.h
  [["base/log.h"]] [["config/options.h"]] [["record/template.h"]] [["idempotency/ledger/ledger.h"]])

# Each layer is a library that depends only on those below it.
set(below oncesink_headers)
set(layers base config clients record idempotency dedup sinks)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cc)
  add_library(oncesink_${layer} STATIC ${sources})
  group_by_folder(oncesink_${layer})
  target_link_libraries(oncesink_${layer} PUBLIC ${below} PRIVATE oncesink_dependencies)
  if(layer STREQUAL base)
    target_precompile_headers(oncesink_base PRIVATE ${common_headers})
  else()
    target_precompile_headers(oncesink_${layer} REUSE_FROM oncesink_base)
  endif()
  set(below oncesink_${layer})
endforeach()

# Records pass through only these three folders of connector/.
file(GLOB task_loop CONFIGURE_DEPENDS connector/source/*.cc connector/task/*.cc connector/audit/*.cc)
add_library(oncesink_task_loop OBJECT ${task_loop})
group_by_folder(oncesink_task_loop)
target_link_libraries(oncesink_task_loop PRIVATE oncesink_sinks oncesink_dependencies)
target_precompile_headers(oncesink_task_loop REUSE_FROM oncesink_base)

# The rest of it serves commands and the API. At this level it compiles in a third of the time.
set(light_optimization $<$<CONFIG:Release>:-Og>)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS connector/*.cc)
list(REMOVE_ITEM sources ${task_loop})
list(FILTER sources EXCLUDE REGEX "/connector/cli/(main|command_line)\\.cc$")
add_library(oncesink_connector STATIC ${sources})
group_by_folder(oncesink_connector)
target_compile_options(oncesink_connector PRIVATE ${light_optimization})
target_link_libraries(oncesink_connector PUBLIC oncesink_sinks PRIVATE oncesink_task_loop oncesink_dependencies)
target_precompile_headers(oncesink_connector PRIVATE
  ${common_headers} [["connector/config.h"]] [["connector/json.h"]] [["connector/task/task.h"]])
target_sources(oncesink_connector PRIVATE ${PROJECT_BINARY_DIR}/build_id.cc)
set_source_files_properties(${PROJECT_BINARY_DIR}/build_id.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# cpp-httplib shows a connection's socket only to a private method, which this file wraps.
set_source_files_properties(connector/api/server.cc PROPERTIES
  COMPILE_OPTIONS -fno-access-control SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  target_sources(oncesink_connector PRIVATE tests/sanitizers/visible_locks.cc)
endif()

add_library(oncesink_command_line OBJECT connector/cli/command_line.cc)
target_compile_options(oncesink_command_line PRIVATE ${light_optimization})
target_link_libraries(oncesink_command_line PRIVATE oncesink_connector oncesink_dependencies CLI11::CLI11)
target_precompile_headers(oncesink_command_line REUSE_FROM oncesink_connector)

# What users link, and the program itself. Only what include/ declares is exported. The linker keeps
# the first copy of an inline function that it meets, so the fully optimized objects come first.
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:oncesink_\\0>" OUTPUT_VARIABLE objects)
add_library(oncesink_worker SHARED
  ${objects} $<TARGET_OBJECTS:oncesink_task_loop> $<TARGET_OBJECTS:oncesink_command_line>)
set_target_properties(oncesink_worker PROPERTIES OUTPUT_NAME oncesink EXPORT_NAME worker LINKER_LANGUAGE CXX)
target_link_libraries(oncesink_worker PRIVATE oncesink_connector oncesink_dependencies)
target_include_directories(oncesink_worker INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
add_executable(oncesink connector/cli/main.cc)
target_link_libraries(oncesink PRIVATE oncesink_worker)

if(ONCESINK_TESTS)
  add_subdirectory(tests)
  add_subdirectory(tools/bench/baselines)
  # The contract tests are part of what is installed.
  include(tools/packaging/install.cmake)
endif()
