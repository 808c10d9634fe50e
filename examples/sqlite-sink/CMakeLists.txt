cmake_minimum_required(VERSION 3.20)
project(oncesink_sqlite LANGUAGES CXX)

if(NOT TARGET oncesink::worker)
  find_package(oncesink 0.1 REQUIRED)
endif()
find_library(SQLITE sqlite3 REQUIRED)

add_executable(oncesink-sqlite main.cc sqlite_sink.cc)
target_link_libraries(oncesink-sqlite PRIVATE oncesink::worker ${SQLITE})

add_executable(sqlite_contract_tests contract_tests.cc sqlite_sink.cc)
target_link_libraries(sqlite_contract_tests PRIVATE oncesink::contract_tests ${SQLITE})
