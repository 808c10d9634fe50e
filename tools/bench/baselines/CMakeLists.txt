set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(bare_copy bare_copy.cc)
target_link_libraries(bare_copy PRIVATE PkgConfig::rdkafka)

add_executable(bare_post bare_post.cc)
target_link_libraries(bare_post PRIVATE CURL::libcurl)

add_executable(delay_proxy delay_proxy.cc)

add_custom_target(baselines DEPENDS bare_copy bare_post delay_proxy)
