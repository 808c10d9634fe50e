# A tree that works wherever it is put, with no conda environment: every library but glibc's comes
# along, in a folder of its own.
include(CMakePackageConfigHelpers)

set(private lib/oncesink)
# One search path serves the build's folder and the installed tree. To change it at the install,
# CMake would pad it with empty entries, which stand for the working directory.
set_target_properties(oncesink oncesink_worker oncesink_contract_tests PROPERTIES
  INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
set_target_properties(oncesink PROPERTIES INSTALL_RPATH "$ORIGIN/../${private};$ORIGIN")
foreach(library oncesink_worker oncesink_contract_tests)
  # The API is stable in source only, so the loader must refuse another release's library.
  set_target_properties(${library} PROPERTIES SOVERSION ${PROJECT_VERSION})
  target_compile_features(${library} INTERFACE cxx_std_17)
  # Or an older linker would look for what the library needs among its own compiler's libraries.
  target_link_options(${library} INTERFACE "$<INSTALL_INTERFACE:LINKER:--allow-shlib-undefined,--disable-new-dtags>")
endforeach()

install(TARGETS oncesink RUNTIME DESTINATION bin)
install(TARGETS oncesink_worker oncesink_contract_tests EXPORT oncesink RUNTIME_DEPENDENCY_SET needed
  LIBRARY DESTINATION ${private} INCLUDES DESTINATION include)
install(CODE "cmake_policy(VERSION ${CMAKE_VERSION})")
install(RUNTIME_DEPENDENCY_SET needed
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|anl)\\.so"
  LIBRARY DESTINATION ${private})
find_file(KERBEROS_PLUGIN libgssapiv2.so PATH_SUFFIXES lib/sasl2 REQUIRED)
file(REAL_PATH ${KERBEROS_PLUGIN} plugin)
install(FILES ${plugin} DESTINATION ${private}/sasl2 RENAME libgssapiv2.so)

install(DIRECTORY include/ DESTINATION include)
install(EXPORT oncesink NAMESPACE oncesink:: FILE oncesinkConfig.cmake DESTINATION lib/cmake/oncesink)
write_basic_package_version_file(oncesinkConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/oncesinkConfigVersion.cmake DESTINATION lib/cmake/oncesink)

install(FILES tools/packaging/oncesink.service DESTINATION lib/systemd/system)
install(FILES LICENSE README.md DESTINATION share/doc/oncesink)
install(DIRECTORY docs examples DESTINATION share/doc/oncesink PATTERN __pycache__ EXCLUDE)
install(CODE "
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${CMAKE_CURRENT_LIST_DIR}/finish.sh
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" \"$<TARGET_FILE:oncesink>\" \"${CMAKE_PREFIX_PATH}\")")
