# A project of its own, so that the worker builds where libparquet is not installed.
cmake_minimum_required(VERSION 3.28)
project(oncesink_parquet LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_path(PARQUET_INCLUDES parquet/api/writer.h REQUIRED)
find_library(PARQUET parquet REQUIRED)
find_library(ARROW arrow REQUIRED)
cmake_path(GET PARQUET PARENT_PATH libraries)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(oncesink_parquet MODULE ${sources})
set_target_properties(oncesink_parquet PROPERTIES
  UNITY_BUILD ON BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;${libraries}")
target_compile_options(oncesink_parquet PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_include_directories(oncesink_parquet PRIVATE ../..)
target_include_directories(oncesink_parquet SYSTEM PRIVATE ${PARQUET_INCLUDES})
target_link_libraries(oncesink_parquet PRIVATE ${PARQUET} ${ARROW})
